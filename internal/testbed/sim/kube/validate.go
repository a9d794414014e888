package kube

import (
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
)

// validate has those of the API server's rules that data from Consul can break.
// stored is nil for a new object.
func validate(o, stored object) error {
	var faults []string
	switch o := o.(type) {
	case *corev1.Service:
		faults = append(validation.IsDNS1035Label(o.Name), validation.IsDNS1123Subdomain(o.Spec.ExternalName)...)
	case *discoveryv1.EndpointSlice:
		faults = faultsOfSlice(o)
		if old, ok := stored.(*discoveryv1.EndpointSlice); ok && old.AddressType != o.AddressType {
			faults = append(faults, "addressType is immutable")
		}
	}
	if len(faults) > 0 {
		return apierrors.NewBadRequest(fmt.Sprintf("%s is invalid: %q", o.GetName(), faults))
	}
	return nil
}

func faultsOfSlice(slice *discoveryv1.EndpointSlice) (faults []string) {
	for _, e := range slice.Endpoints {
		for _, text := range e.Addresses {
			address, err := netip.ParseAddr(text)
			if err != nil || !address.IsGlobalUnicast() || address.Is4() != (slice.AddressType == discoveryv1.AddressTypeIPv4) {
				faults = append(faults, text+" is no address for this slice")
			}
		}
	}
	return faults
}
