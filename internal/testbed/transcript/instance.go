package transcript

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/testbed/sim/model"
)

const clusterKey = "rollcall-cluster"

// keyInID matches the hash in an instance's ID.
var keyInID = regexp.MustCompile(`[0-9a-f]{16}`)

// markKeys are the meta keys that make an instance a cluster's own.
var markKeys = []string{clusterKey, "rollcall-service", "rollcall-key"}

// instanceName names an instance by its Consul name and address. It adds the
// node if that is not the default, and the ID if it is not the usual one.
func instanceName(node, id, consulName, address string) string {
	var f fields
	if node != defaultNode {
		f.value("node", node)
	}
	id = keyInID.ReplaceAllString(id, "KEY")
	if id != consulName+"-KEY" {
		f.value("id", id)
	}
	return join(consulName, address, f.String())
}

func storedName(node string, instance model.Service) string {
	return instanceName(node, instance.ID, instance.Name, instance.Address)
}

// usualFields are those of an own instance with only the sync tag. They go without saying.
var usualFields = instanceFields(model.Service{Tags: []string{syncTag}, Port: port, Meta: map[string]string{clusterKey: clusterID}})

func instanceFields(instance model.Service) fields {
	var f fields
	f.value("tags", "["+strings.Join(instance.Tags, ",")+"]")
	f.value("port", strconv.Itoa(instance.Port))
	f.flag("foreign", instance.Meta[clusterKey] != clusterID)
	return f
}
