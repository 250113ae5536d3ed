package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakusync/wakusync/internal/human"
	"github.com/wakusync/wakusync/item"
	"github.com/wakusync/wakusync/publisher"
)

// pastVersion is the JSON form of a kept version.
type pastVersion struct {
	Hash      item.Hash `json:"hash"`
	Size      int64     `json:"size"`
	PatchSize int64     `json:"patch_size,omitzero"`
	Published time.Time `json:"published,omitzero"`
	Publisher string    `json:"publisher,omitempty"`
	Signed    bool      `json:"signed"`
}

func newHistory(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:     "history NS/NAME",
		Short:   "List the versions kept for a rollback",
		Long:    "List the versions kept of an item, newest first. PATCH is what a replica that had\nthe version before downloads.",
		Example: "  wakusync history geo/city.mmdb",
		Args:    arguments(1, 1),
		RunE:    func(command *cobra.Command, args []string) error { return runHistory(command, s, args[0]) },
	}
}

func runHistory(command *cobra.Command, s *settings, name string) error {
	id, err := item.ParseID(name)
	if err != nil {
		return usage(err)
	}
	redis, c, err := s.dial(command.Context())
	if err != nil {
		return err
	}
	defer redis.Close()
	entries, err := publisher.New(redis, publisher.Rules{History: c.Namespace(id.Namespace).History}).History(command.Context(), id)
	if err != nil {
		return err
	}
	versions := make([]pastVersion, len(entries))
	rows := table{header: []string{"HASH", "SIZE", "PATCH", "PUBLISHED", "BY"}, name: "BY", spare: []string{"PATCH", "SIZE"}}
	for i, e := range entries {
		versions[i] = pastVersion{e.Hash, e.Size, e.Patch.Size, item.Time(e.Published), e.Publisher, len(e.Signature) > 0}
		patch, published := "-", "-"
		if !e.Patch.IsZero() {
			patch = human.Size(e.Patch.Size)
		}
		if e.Published != 0 {
			published = item.Time(e.Published).Format(time.DateTime)
		}
		rows.add(e.Hash.Short(), human.Size(e.Size), patch, published, cmp.Or(item.Printable(e.Publisher), "another client"))
	}
	if s.json {
		return writeJSON(command.OutOrStdout(), versions)
	}
	return rows.write(command.OutOrStdout())
}
