package inspect

import (
	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/fleet"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// describeSeen adds what `status --output wide` shows.
func describeSeen(described *rollcallv1.Cluster, f *fleet.Fleet, entry record.Entry) {
	seen := f.Seen(entry)
	described.Datacenter = f.Datacenter()
	described.WatcherVersion = seen.WatcherVersion
	described.CertificateExpiresAt = timestamp(seen.CertificateExpiry)
	described.ChangedAt = timestamp(seen.ChangedAt)
	if imports := seen.Imports; imports != nil {
		described.Imports = &rollcallv1.ImportStatus{
			Services: imports.Services, Endpoints: imports.Endpoints, ExternalNames: imports.ExternalNames, ProblemCount: imports.Problems,
		}
	}
}
