package fleet

import (
	"context"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/internal/rules"
	"github.com/rollcall/rollcall/internal/trust"
	"github.com/rollcall/rollcall/writer/internal/record"
)

// Seen returns what the record says, brought up to date if this writer has the stream.
func (f *Fleet) Seen(entry record.Entry) record.Seen {
	if s := f.StreamOf(entry); s != nil {
		return s.updated(entry.Seen)
	}
	return entry.Seen
}

// seenAtHello takes the context of the hello's call, which has its certificate.
func (f *Fleet) seenAtHello(ctx context.Context, entry record.Entry, hello *rollcallv1.Hello) record.Seen {
	seen := f.Seen(entry)
	seen.WatcherVersion = rules.Clip(hello.GetWatcherVersion(), rules.MaxVersionBytes)
	seen.CertificateExpiry = trust.CallerExpiry(ctx)
	if entry.UID != hello.GetClusterUid() {
		seen.Imports = nil
	}
	return seen
}

// updated adds what the stream has learned since its hello.
func (s *Stream) updated(seen record.Seen) record.Seen {
	seen.ChangedAt, seen.Imports = s.fence.ChangedAt(seen), nil
	if imports := s.Imports.Load(); imports != nil {
		seen.Imports = &record.Imports{
			Services: imports.GetServices(), Endpoints: imports.GetEndpoints(), ExternalNames: imports.GetExternalNames(), Problems: imports.GetProblemCount(),
		}
	}
	return seen
}
