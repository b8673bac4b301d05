package rediscore

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sojourn/sojourn/internal/clock"
	"github.com/sojourn/sojourn/store"
)

// The due index is a few sorted sets of records' keys, scored in milliseconds.
// An entry may be early, so a write that moves Due later leaves it alone, and a
// sweep corrects it when it comes up. It is never late or missing.
//
// On one server, the write script changes the index along with the record. On a
// cluster the two lie in different slots, and a process may die between them.
// There, and in every sweep, a change goes through a hold: a member of its own,
// "KEY SECOND TOKEN", that stands in for the entry.
//
//	writer:  add a hold;               write the record; settle
//	sweeper: turn the entry into one;  read the record;  settle
//
// To settle is to remove one's hold and, in the same step, lower or add the
// entry. Nobody ever raises or removes what another has just added. A sweeper's
// hold, whose SECOND is 0, may be settled by any later sweep. A writer's may be
// once its write can no longer land: the script refuses it after writeWindow.
const (
	indexShards = 32
	writeWindow = 30 * time.Minute
	holdLife    = 2 * writeWindow // the rest allows for the servers' clocks
)

// indexNames are the shards' keys, after the prefix. No record's key has a space.
// The 1 is the index's format.
var indexNames = func() (names [indexShards]string) {
	for i := range names {
		names[i] = fmt.Sprintf(" due1:%02d", i)
	}
	return names
}()

func indexOf(key string) string { return indexNames[crc32.ChecksumIEEE([]byte(key))%indexShards] }

// score is when a sweep must next look at r: when it is due, or gone. It is 0 if
// r needs no entry.
func score(r store.Record) int64 {
	if r.Expires.IsZero() {
		return clock.Millis(r.Due)
	}
	return min(clock.Millis(r.Due), clock.Millis(r.Expires))
}

func scoreText(r store.Record) string {
	if r.Due.IsZero() {
		return ""
	}
	return strconv.FormatInt(score(r), 10)
}

func newToken() string { return strconv.FormatUint(uint64(store.NewVersion()), 36) }

// parseMember splits a member of the index. For an entry, second is -1.
func parseMember(member string) (key string, second int64) {
	key, rest, isHold := strings.Cut(member, " ")
	if !isHold {
		return key, -1
	}
	rest, _, _ = strings.Cut(rest, " ")
	second, _ = strconv.ParseInt(rest, 10, 64)
	return key, second
}

// edit runs index.lua on one shard.
func (s *Store) edit(c *call, index string, args ...string) (Reply, error) {
	args = slices.Concat([]string{"EVALSHA", indexScript, "1", s.prefix + index}, args)
	return attempt(c, index, func(n *node, asking bool) (Reply, error) {
		return n.commands.Do(c.batched(), request{args, asking})
	})
}

// holding runs write, which stores r, under a writer's hold.
func (s *Store) holding(c *call, op op, r store.Record, write func(lastSecond int64) (status, error)) (status, error) {
	index, kind := indexOf(r.Key), "old"
	if op == opCreate {
		kind = "new"
	}
	hold, err := s.edit(c, index, "hold", r.Key, newToken(), scoreText(r), kind)
	if err != nil {
		return 0, err
	}
	_, second := parseMember(hold.Text)
	st, err := write(second + int64(writeWindow.Seconds()))
	if err != nil && !replied(err, "OOM") {
		return 0, err // It may yet land, so the hold stays.
	}
	if !st.done() {
		r.Due = time.Time{}
	}
	// If this fails, the hold serves as the entry.
	_, _ = s.edit(c, index, "settle", hold.Text, r.Key, scoreText(r))
	return st, err
}

// tidy brings members of one shard into line with their records. They are
// entries, or holds that anyone may settle.
func (s *Store) tidy(ctx context.Context, index string, members []string) error {
	edit := func(args []string) error {
		c := s.begin(ctx)
		defer c.end()
		_, err := s.edit(&c, index, args...)
		return err
	}
	take := []string{"take", newToken()}
	keys, holds := make([]string, len(members)), slices.Clone(members)
	for i, member := range members {
		var second int64
		if keys[i], second = parseMember(member); second < 0 {
			take = append(take, member)
			holds[i] = member + " 0 " + take[1]
		}
	}
	if err := edit(take); err != nil {
		return err
	}
	records, err := s.fetch(ctx, keys)
	if err != nil {
		return err
	}
	settle := []string{"settle"}
	for i, f := range records {
		if !errors.Is(f.err, store.ErrFormat) {
			settle = append(settle, holds[i], keys[i], scoreText(f.Record))
		}
	}
	return edit(settle)
}

// Due implements store.Store.
func (s *Store) Due(ctx context.Context, now time.Time) iter.Seq2[store.Record, error] {
	return s.iterate(ctx, func(emit func(found) error) error { return s.sweep(ctx, now, emit) })
}

// Purge implements store.Store. The server expires records, so it counts none,
// and only sweeps the index.
func (s *Store) Purge(ctx context.Context) (int, error) {
	if err := s.sweep(ctx, clock.Now(), func(found) error { return nil }); err != nil {
		return 0, err
	}
	if s.confirm {
		ctx, cancel := context.WithTimeout(ctx, s.timeout)
		defer cancel()
		for _, n := range s.topology.primaries() {
			n.countReplicas(ctx)
		}
	}
	return 0, nil
}

// sweep emits the records that are due, and tidies the members that are early.
func (s *Store) sweep(ctx context.Context, now time.Time, emit func(found) error) error {
	var chunks chunker
	for _, index := range indexNames {
		members, serverTime, err := s.list(ctx, index, now)
		if err != nil {
			return err
		}
		keys := make([]string, len(members))
		for i, member := range members {
			keys[i], _ = parseMember(member)
		}
		emitted := map[string]bool{}
		err = chunks.each(ctx, s, keys, func(first int, records []found) error {
			var early []string
			for i, f := range records {
				_, second := parseMember(members[first+i])
				if !f.IsDue(now) && !errors.Is(f.err, store.ErrFormat) && (second <= 0 || serverTime-second > int64(holdLife.Seconds())) {
					early = append(early, members[first+i])
				}
			}
			if len(early) > 0 {
				if err := s.tidy(ctx, index, early); err != nil {
					return err
				}
			}
			for _, f := range records {
				if f.IsDue(now) && !emitted[f.Key] {
					emitted[f.Key] = true
					if err := emit(f); err != nil {
						return err
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// list returns a shard's members up to now, and its server's time in seconds. It
// takes them in one piece, since between two pages a member could move from
// ahead of the cursor to behind it.
func (s *Store) list(ctx context.Context, index string, now time.Time) (members []string, serverTime int64, err error) {
	reply, err := s.query(ctx, nil, index, func(ctx context.Context, n *node, asking bool) (Reply, error) {
		cmds := appendAsking([]Cmd{command("TIME")}, asking, []string{"ZRANGEBYSCORE", s.prefix + index, "-inf", strconv.FormatInt(clock.Millis(now), 10)})
		if err := n.askPrimary(ctx, cmds); err != nil {
			return Reply{}, err
		}
		serverTime, _ = strconv.ParseInt(cmds[0].Reply.at(0).Text, 10, 64)
		return cmds[len(cmds)-1].Reply, cmds[len(cmds)-1].Err
	})
	for _, member := range reply.List {
		if key, _ := parseMember(member.Text); store.CheckKey(key) == nil {
			members = append(members, member.Text)
		}
	}
	return members, serverTime, err
}
