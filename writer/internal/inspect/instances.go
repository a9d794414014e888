package inspect

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/consul"
	"github.com/rollcall/rollcall/writer/internal/contain"
	"github.com/rollcall/rollcall/writer/internal/fleet"
	"github.com/rollcall/rollcall/writer/internal/plan"
	"github.com/rollcall/rollcall/writer/internal/record"
	"github.com/rollcall/rollcall/writer/internal/store"
)

const (
	defaultPageSize = 500
	maxPageSize     = 5000
	maxPageBytes    = rules.MaxMessageBytes * 3 / 4
)

// cursor is the cluster, node and ID of the last instance of a page. Any writer
// can go on from it.
type cursor [3]string

func cursorAt(instance *rollcallv1.Instance) cursor {
	return cursor{instance.GetClusterId(), instance.GetNode(), instance.GetId()}
}

func (c cursor) token() string {
	encoded, _ := json.Marshal(c) // strings always encode
	return base64.RawURLEncoding.EncodeToString(encoded)
}

func parseCursor(token string) (c cursor, err error) {
	if token == "" {
		return c, nil
	}
	if encoded, err := base64.RawURLEncoding.DecodeString(token); err != nil || json.Unmarshal(encoded, &c) != nil {
		return c, status.Error(codes.InvalidArgument, "page_token is not one that ListInstances returned")
	}
	return c, nil
}

// Instances returns a page of the own instances of one cluster, or of all for "", as Consul holds them.
func Instances(ctx context.Context, f *fleet.Fleet, clusterID string, request *rollcallv1.ListInstancesRequest) (*rollcallv1.ListInstancesResponse, error) {
	if _, known := rollcallv1.Health_name[int32(request.GetHealth())]; !known {
		return nil, status.Errorf(codes.InvalidArgument, "health has the unknown value %d", request.GetHealth())
	}
	address, err := rules.ParseAddressFilter(request.GetAddress())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	after, err := parseCursor(request.GetPageToken())
	if err != nil {
		return nil, err
	}
	entries, err := entriesOf(ctx, f, clusterID, request.GetClusterId() != "")
	if err != nil {
		return nil, err
	}
	page := &rollcallv1.ListInstancesResponse{}
	size, bytes := int(min(cmp.Or(request.GetPageSize(), defaultPageSize), maxPageSize)), 0
	for _, entry := range entries {
		if entry.Err != nil {
			if request.GetClusterId() != "" {
				return nil, entry.Err
			}
			continue
		}
		keptAmong := keptLookup(f, entry)
		nodes := slices.DeleteFunc(slices.Sorted(slices.Values(entry.Nodes)), func(node string) bool {
			return slices.Compare([]string{entry.Cluster, node}, after[:2]) < 0
		})
		read := nodeReader(ctx, f.Env.Consul, nodes, request.GetService())
		for i, node := range nodes {
			contents, err := read(i)
			if err != nil {
				return nil, err
			}
			for _, instance := range selectInstances(request, entry, node, contents, keptAmong) {
				if at := cursorAt(instance); slices.Compare(at[:], after[:]) <= 0 || !address.Matches(instance) {
					continue
				}
				if len(page.Instances) == size || bytes > maxPageBytes {
					page.NextPageToken = cursorAt(page.Instances[len(page.Instances)-1]).token()
					return page, nil
				}
				page.Instances, bytes = append(page.Instances, instance), bytes+proto.Size(instance)
			}
		}
	}
	return page, nil
}

// nodeReader returns a function that reads nodes[i], for each i in order. For one Service, Consul leaves
// out the other instances. Most answers are then empty, so several nodes are read ahead.
func nodeReader(ctx context.Context, client *consul.Client, nodes []string, service string) func(i int) (*consul.Contents, error) {
	service = strings.TrimSpace(service)
	if service == "" {
		return func(i int) (*consul.Contents, error) { return client.ReadNode(ctx, nodes[i], "") }
	}
	var ahead [store.ReadsAtOnce]*consul.Contents
	return func(i int) (*consul.Contents, error) {
		var group errgroup.Group
		for n := 0; i%len(ahead) == 0 && n < min(len(ahead), len(nodes)-i); n++ {
			contain.Go(&group, func() (err error) {
				ahead[n], err = client.ReadSome(ctx, nodes[i+n], filterFor(service))
				return err
			})
		}
		err := group.Wait()
		return ahead[i%len(ahead)], err
	}
}

// filterFor passes at least the instances for which belongsTo holds.
func filterFor(service string) string {
	filter := consul.FieldIsAny("Service", service)
	if namespace, name, qualified := strings.Cut(service, "/"); qualified && name == "" { // An unmarked instance has only a namespace.
		filter += " or " + consul.FieldIsAny(`Meta["`+catalog.MetaNamespace+`"]`, namespace)
	}
	return filter + " or " + consul.FieldIsAny(`Meta["`+catalog.MetaService+`"]`, service)
}

// selectInstances returns a node's own instances that pass the filters, ordered by ID. A request for kept
// instances also gets the kept instances of consul-k8s.
func selectInstances(request *rollcallv1.ListInstancesRequest, entry record.Entry, node string, contents *consul.Contents, keptAmong lookup) []*rollcallv1.Instance {
	reading := catalog.Sort(entry.Cluster, "", node, contents)
	if request.GetKeptOnly() && strings.EqualFold(node, entry.Adopted.Node) {
		reading = catalog.Sort(entry.Cluster, entry.Adopted.Tag, node, contents)
	}
	listed := reading.Own
	maps.Copy(listed, reading.Adoptable)
	kept := keptAmong(slices.Collect(maps.Values(listed)))
	namespace := strings.TrimSpace(request.GetNamespace())
	var instances []*rollcallv1.Instance
	for _, registered := range contents.Services {
		stored := listed[catalog.Fold(registered.ID)]
		if stored == nil || !belongsTo(stored, request.GetService()) ||
			namespace != "" && !strings.EqualFold(rules.NamespaceOf(stored.Service), namespace) ||
			request.GetHealth() != rollcallv1.Health_HEALTH_UNSPECIFIED && request.GetHealth() != stored.Check.Proto() {
			continue
		}
		instance := plan.Describe(entry.Cluster, stored)
		if why, isKept := kept[stored.Ref()]; isKept {
			instance.Kept = why.Proto()
		} else if request.GetKeptOnly() {
			continue
		}
		instance.Tags, instance.Meta, instance.Weight = registered.Tags, registered.Meta, Count(registered.Weights.Passing)
		instance.CreateIndex, instance.ModifyIndex = stored.CreateIndex, stored.ModifyIndex
		instances = append(instances, instance)
	}
	slices.SortFunc(instances, func(a, b *rollcallv1.Instance) int { return strings.Compare(a.GetId(), b.GetId()) })
	return instances
}
