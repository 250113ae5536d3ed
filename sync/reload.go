package sync

import (
	"context"
	"crypto/ed25519"
	"slices"
	"time"

	"github.com/wakusync/wakusync/item"
)

type reload struct {
	options Options
	done    chan struct{}
}

// Reload replaces the options of a running replica. Bodies that are still followed stay.
func (r *Replica) Reload(ctx context.Context, options Options) error {
	request := reload{options, make(chan struct{})}
	select {
	case r.reloads <- request:
		<-request.done
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// configure applies options. It runs between sessions, when reads go on but no version or floor can change.
func (r *Replica) configure(options Options) {
	defer r.pulse.excuse()()
	for _, rules := range options.Namespaces {
		if ns := r.continued(&rules); ns != nil && rules.trustsLessThan(&ns.Namespace) {
			r.distrust(ns, rules.TrustedKeys)
		}
	}

	r.mu.Lock()
	defer r.unlock()
	old := r.namespaces
	namespaces, flipped := make(map[string]*namespace), make(map[*namespace]bool)
	for _, rules := range options.Namespaces {
		ns := r.continued(&rules)
		if ns == nil {
			ns = newNamespace()
		}
		flipped[ns] = ns.OnDemand != rules.OnDemand
		ns.Namespace, namespaces[rules.Name] = rules, ns
	}
	r.options, r.namespaces = options.withDefaults(), namespaces
	r.memory.SetLimit(options.MemoryLimit)
	r.absences.Purge()

	for name, ns := range old {
		if namespaces[name] != ns {
			for e := range ns.sweep(r.pause) {
				r.forget(e)
			}
		}
	}
	for _, ns := range namespaces {
		r.reconcile(ns, flipped[ns])
	}
}

// continued returns the namespace whose items stay under these rules, or nil if they are about other keys.
func (r *Replica) continued(rules *Namespace) *namespace {
	if ns := r.namespaces[rules.Name]; ns != nil && ns.keyPrefix() == rules.keyPrefix() && ns.kind() == rules.kind() {
		return ns
	}
	return nil
}

// distrust drops the versions and floors that none of keys signed. It checks the signatures without the mutex.
func (r *Replica) distrust(ns *namespace, keys []ed25519.PublicKey) {
	var held, untrusted []*entry
	r.mu.RLock()
	for e := range ns.sweep(r.pauseReading) {
		if e.body != nil {
			held = append(held, e)
		}
	}
	r.mu.RUnlock()

	floors := make(map[string]item.Version)
	for _, e := range held {
		if e.version.SignedBy(e.id(), keys) {
			floors[e.name] = e.version
		} else {
			untrusted = append(untrusted, e)
		}
	}
	for name, floor := range ns.floors {
		if floor.Order > floors[name].Order && floor.SignedBy(item.ID{Namespace: ns.Name, Name: name}, keys) {
			floors[name] = floor
		}
	}

	r.mu.Lock()
	defer r.unlock()
	ns.floors = floors
	for batch := range slices.Chunk(untrusted, sweepStep) {
		for _, e := range batch {
			if !e.gone {
				r.forget(e)
			}
		}
		r.pause()
	}
}

// reconcile brings the entries of a namespace in line with its new rules. flipped says that OnDemand has changed.
func (r *Replica) reconcile(ns *namespace, flipped bool) {
	named := make(map[string]bool)
	if !ns.OnDemand {
		for _, name := range ns.Names.Exact() {
			named[name] = true
		}
	}
	for e := range ns.sweep(r.pause) {
		if flipped {
			r.disk.mark(e.id())
		}
		if !ns.Names.Match(e.name) {
			r.forget(e)
			continue
		}
		if e.body != nil && ns.isSigned() {
			e.deadline = item.Time(e.version.Expires)
		}
		if e.trouble != nil {
			e.trouble.retryAt = time.Time{}
		}
		e.named = named[e.name] // in one step, since Ready looks during the pauses
	}
	for name := range named {
		if e, err := r.entryFor(ns, name); err == nil {
			e.named = true
		}
	}
}
