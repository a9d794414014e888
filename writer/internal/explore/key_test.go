package explore

import (
	"hash/maphash"
	"reflect"
	"sync"
	"time"
	"unsafe"

	rollcallv1 "github.com/rollcall/rollcall/gen/rollcall/v1"
	"github.com/rollcall/rollcall/writer/internal/catalog"
	"github.com/rollcall/rollcall/writer/internal/desired"
)

// key is equal for states that have the same future. It hashes every field of the state and
// of the machine by reflection, so a new field is part of it unless normalised lists it.
func (s *state) key() uint64 {
	scope := reflect.ValueOf(s.machine).Elem().FieldByName("judged").FieldByName("adoption").FieldByName("Scope")
	return hashState(&keying{s, scope.FieldByName("Index").Uint()}, unsafe.Pointer(s))
}

type keying struct {
	*state
	adoptionIndex uint64
}

type hasher func(k *keying, value unsafe.Pointer) uint64

var (
	seed      = maphash.MakeSeed()
	hashState = hasherOf(reflect.TypeFor[state]())
)

// normalised has the fields of which only some aspect can change the future.
var normalised = map[string]hasher{
	"explore.state.world":      ignored,
	"explore.state.step":       ignored,
	"explore.oracle.calls":     ignored, // They follow from the rest.
	"catalog.Node.read":        ignored, // No read is in flight between events.
	"catalog.Inventory.places": ignored, // The order of a Service's instances decides nothing.

	"explore.state.now":           ignored,
	"machine.Tick.Now":            ignored,
	"explore.state.renewed":       ignored, // The link says how long ago.
	"machine.Tick.Renewed":        ignored,
	"explore.oracle.snapshotAt":   ignored, // Other times are compared with it.
	"machine.observed.snapshotAt": ignored,
	"record.Drain.Since":          ignored,
	"explore.state.doubted":       afterSnapshot,
	"machine.Tick.Doubted":        afterSnapshot,
	"machine.observed.staleAt":    afterSnapshot,
	"machine.observed.askedAt":    afterSnapshot,
	"machine.marks.endedAt":       afterSnapshot,
	"record.Record.StaleSince":    as(func(_ *keying, t *time.Time) uint64 { return bits(t.IsZero()) }),

	"explore.tinyCatalog.index":  as(orderOfTwins),
	"consul.Service.CreateIndex": ignored,
	"catalog.Stored.CreateIndex": ignored,
	"consul.Service.ModifyIndex": ignored, // See modifyIndex.
	"catalog.Stored.ModifyIndex": ignored,
	"keep.Table.outgoingUpTo":    ignored, // It only picks the reason that is logged.
	"record.Adoption.Index":      ignored,
	"record.Handover.Index":      as(func(_ *keying, index *uint64) uint64 { return min(*index, 2) }),
}

var (
	ignored       hasher = func(*keying, unsafe.Pointer) uint64 { return 0 }
	afterSnapshot        = as(func(k *keying, t *time.Time) uint64 { return bits(t.After(k.oracle.snapshotAt)) })
)

// modifyIndex says only whether an own instance is from before the handover, and the peer's from before adoption.
func (k *keying) modifyIndex(index uint64, peer bool) uint64 {
	if peer {
		return bits(index <= k.record.Adopted.Index, index <= k.adoptionIndex)
	}
	return bits(index <= k.record.Handover.Index)
}

// age stands for any other time: its day, and which waits from then on the last snapshot has outlasted.
func age(k *keying, t *time.Time) uint64 {
	if t.IsZero() {
		return 0
	}
	days, snapshot := min(dayOf(k.now)-dayOf(*t), int(reapHold/day)), k.oracle.snapshotAt
	return mix(uint64(days), bits(true, t.After(k.now), snapshot.Before(t.Add(addressGrace)), snapshot.Before(t.Add(reapHold))))
}

// orderOfTwins stands for CreateIndex, which only chooses between instances of one endpoint.
func orderOfTwins(k *keying, _ *uint64) (sum uint64) {
	for n, first := range k.catalog.instances {
		for _, later := range k.catalog.instances[n+1:] {
			if first.endpoint == later.endpoint {
				sum += maphash.String(seed, first.registration.ID)
			}
		}
	}
	return sum
}

func as[T any](hash func(*keying, *T) uint64) hasher {
	return func(k *keying, value unsafe.Pointer) uint64 { return hash(k, (*T)(value)) }
}

func bits(flags ...bool) (n uint64) {
	for _, flag := range flags {
		if n <<= 1; flag {
			n++
		}
	}
	return n
}

func mix(x, y uint64) uint64 {
	z := (x^0x9e3779b97f4a7c15)*0xbf58476d1ce4e5b9 + y
	z = (z ^ z>>32) * 0x94d049bb133111eb
	return z ^ z>>29
}

func hasherOf(t reflect.Type) hasher {
	switch t {
	case reflect.TypeFor[time.Time]():
		return as(age)
	case reflect.TypeFor[error]():
		return as(func(_ *keying, err *error) uint64 { return maphash.Comparable(seed, *err) })
	case reflect.TypeFor[rollcallv1.Endpoint]():
		return as(func(_ *keying, e *rollcallv1.Endpoint) uint64 { return maphash.String(seed, e.String()) })
	case reflect.TypeFor[desired.Service]():
		return once(structHasher(t))
	case reflect.TypeFor[catalog.Stored]():
		fields := structHasher(t)
		return as(func(k *keying, s *catalog.Stored) uint64 {
			return mix(fields(k, unsafe.Pointer(s)), k.modifyIndex(s.ModifyIndex, s.Unmarked))
		})
	case reflect.TypeFor[instance]():
		fields := structHasher(t)
		return as(func(k *keying, i *instance) uint64 {
			return mix(fields(k, unsafe.Pointer(i)), k.modifyIndex(i.registration.ModifyIndex, i.peer))
		})
	}
	switch t.Kind() {
	case reflect.Struct:
		return structHasher(t)
	case reflect.String:
		return as(func(_ *keying, text *string) uint64 { return maphash.String(seed, *text) })
	case reflect.Pointer:
		elem := hasherOf(t.Elem())
		return as(func(k *keying, p *unsafe.Pointer) uint64 {
			if *p == nil {
				return 0
			}
			return mix(1, elem(k, *p))
		})
	case reflect.Array:
		elem, length, size := hasherOf(t.Elem()), t.Len(), int(t.Elem().Size())
		return func(k *keying, value unsafe.Pointer) (sum uint64) {
			for n := range length {
				sum = mix(sum, elem(k, unsafe.Add(value, n*size)))
			}
			return sum
		}
	case reflect.Slice:
		return sliceHasher(t)
	case reflect.Map:
		return mapHasher(t)
	case reflect.Func, reflect.Interface, reflect.Chan:
		panic("the key cannot hash a " + t.String())
	}
	size := t.Size()
	return func(_ *keying, value unsafe.Pointer) uint64 {
		return maphash.Bytes(seed, unsafe.Slice((*byte)(value), size))
	}
}

func structHasher(t reflect.Type) hasher {
	var offsets []uintptr
	var fields []hasher
	for field := range t.Fields() {
		hash := normalised[t.String()+"."+field.Name]
		if hash == nil {
			hash = hasherOf(field.Type)
		}
		offsets, fields = append(offsets, field.Offset), append(fields, hash)
	}
	return func(k *keying, value unsafe.Pointer) (sum uint64) {
		for n, hash := range fields {
			sum = mix(sum, hash(k, unsafe.Add(value, offsets[n])))
		}
		return sum
	}
}

// sliceHasher ignores the order, which in the machine mostly comes from a map.
func sliceHasher(t reflect.Type) hasher {
	elem, size := hasherOf(t.Elem()), int(t.Elem().Size())
	return as(func(k *keying, slice *[]byte) (sum uint64) {
		for n := range len(*slice) {
			sum += mix(1, elem(k, unsafe.Add(unsafe.Pointer(unsafe.SliceData(*slice)), n*size)))
		}
		return sum
	})
}

func mapHasher(t reflect.Type) hasher {
	hashKey, hashElem := hasherOf(t.Key()), hasherOf(t.Elem())
	scratch := sync.Pool{New: func() any { return &[2]reflect.Value{reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()} }}
	return func(k *keying, value unsafe.Pointer) (sum uint64) {
		m := reflect.NewAt(t, value).Elem()
		if m.Len() == 0 {
			return 0
		}
		pair := scratch.Get().(*[2]reflect.Value)
		defer scratch.Put(pair)
		for entries := m.MapRange(); entries.Next(); {
			pair[0].SetIterKey(entries)
			pair[1].SetIterValue(entries)
			sum += mix(hashKey(k, unsafe.Pointer(pair[0].UnsafeAddr())), hashElem(k, unsafe.Pointer(pair[1].UnsafeAddr())))
		}
		return sum
	}
}

// once is for values that never change, and have no time or index.
func once(hash hasher) hasher {
	var known sync.Map
	return func(k *keying, value unsafe.Pointer) uint64 {
		sum, ok := known.Load(value)
		if !ok {
			sum, _ = known.LoadOrStore(value, hash(k, value))
		}
		return sum.(uint64)
	}
}
