package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wakusync/wakusync/client"
	"github.com/wakusync/wakusync/internal/human"
	"github.com/wakusync/wakusync/item"
)

func newEvents(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:   "events [NS[/NAME]...]",
		Short: "Print the current versions, then each change",
		Long: `Print a line for each version that this host's daemon holds, and then for each
that comes or goes, until interrupted. It carries on when the daemon restarts.`,
		Example: "  wakusync events\n  wakusync events geo rules/main.json --json",
		Args:    cobra.ArbitraryArgs,
		RunE:    func(command *cobra.Command, args []string) error { return runEvents(command, s, args) },
	}
}

func runEvents(command *cobra.Command, s *settings, args []string) error {
	var only []item.ID
	for _, arg := range args {
		id, err := parseSelection(arg)
		if err != nil {
			return err
		}
		only = append(only, id)
	}
	daemon, err := s.daemonClient()
	if err != nil {
		return err
	}
	// A daemon that was never there is more likely a wrong path than a restart.
	if err := daemon.Alive(command.Context()); err != nil {
		return err
	}
	out := command.OutOrStdout()
	for event, err := range daemon.Watch(command.Context(), only...) {
		switch {
		case errors.Is(err, client.ErrUnavailable):
			complain(command.ErrOrStderr(), "%s; reconnecting", err)
			continue
		case err != nil:
		case s.json:
			err = writeJSON(out, event)
		case event.Type == client.EventGone:
			_, err = fmt.Fprintf(out, "%-7s  %-12s  %8s  %s\n", event.Type, "-", "-", event.ID())
		default:
			_, err = fmt.Fprintf(out, "%-7s  %-12s  %8s  %s\n", event.Type, event.Hash.Short(), human.Size(event.Size), event.ID())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
