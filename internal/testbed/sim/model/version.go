package model

// Version selects the rules in which Consul's releases differ.
type Version int

const (
	// V1_7 has the rules of 1.7.3, which the contract tests check against a server.
	V1_7 Version = iota
	// V1_16 has the rules of 1.16.4, which they check when STACK_CONSUL names it.
	V1_16
	// V2 has the rules of 1.16.4, with the changes that were read from the source
	// of 1.22 and 2.x. It has not been checked against a server.
	V2
)

// Versions lists every Version, oldest first.
var Versions = []Version{V1_7, V1_16, V2}

// VersionFor returns the rules that are nearest to those of a release. 1.14
// raised the limit on operations, and 1.22 added named ports.
func VersionFor(major, minor int) Version {
	switch {
	case major > 1 || minor >= 22:
		return V2
	case minor >= 14:
		return V1_16
	}
	return V1_7
}

func (v Version) String() string { return v.rules().release }

// MaxOps is the most operations that a transaction may have.
func (v Version) MaxOps() int { return v.rules().maxOps }

// rules are all that the model does differently from one Version to another.
type rules struct {
	release string
	maxOps  int
	// hidesServiceErrors answers a failed write of an instance with whatever is stored.
	hidesServiceErrors bool
	// misreportsKeptIndex gives a new index in the result of a KV write that kept the old one.
	misreportsKeptIndex bool
	// restoreResetsNodeIndexes holds where snapshots lack the indexes of nodes.
	restoreResetsNodeIndexes bool
	// publishesEvents adds a step to a commit, which can fail.
	publishesEvents bool
	// reportsACLs adds headers for the default policy, and for an answer that was filtered.
	reportsACLs bool
	// acceptsNamedPorts drops an instance's named ports. Otherwise they are an unknown field.
	acceptsNamedPorts bool
	// keepsCheckType stores the type of a check that a transaction writes. Otherwise it is dropped.
	keepsCheckType bool
	// checksStoredNames refuses an operation whose service name differs from the
	// stored one, and a check that does not name a service made along with it.
	checksStoredNames bool
	// namelessService is the error for an instance without a service name.
	namelessService string
}

var rulesByVersion = map[Version]rules{
	V1_7: {
		release: "1.7.3", maxOps: 64, hidesServiceErrors: true, misreportsKeptIndex: true, restoreResetsNodeIndexes: true,
		namelessService: "Must provide service name with ID",
	},
	V1_16: {release: "1.16.4", maxOps: 128, publishesEvents: true, reportsACLs: true, namelessService: serviceNameRequired},
	V2: {
		release: "2.x", maxOps: 128, publishesEvents: true, reportsACLs: true, acceptsNamedPorts: true, checksStoredNames: true, keepsCheckType: true,
		namelessService: serviceNameRequired,
	},
}

const serviceNameRequired = "Must provide service name (Service.Service) when service ID is provided"

func (v Version) rules() rules { return rulesByVersion[v] }
