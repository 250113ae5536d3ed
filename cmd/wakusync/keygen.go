package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/wakusync/wakusync/internal/secret"
	"github.com/wakusync/wakusync/item"
)

func newKeygen(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:   "keygen FILE",
		Short: "Make a key for signing",
		Long: `Write a new Ed25519 private key to FILE, which must not exist, and print its
public key. Give the file to --sign, and the public key to trusted_keys.`,
		Example:           "  wakusync keygen release.key > release.pub",
		Args:              arguments(1, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(command *cobra.Command, args []string) error {
			key, err := secret.Generate(args[0])
			if err != nil {
				return err
			}
			if s.json {
				return writeJSON(command.OutOrStdout(), map[string]string{"file": args[0], "public_key": secret.FormatPublic(key)})
			}
			say(command.ErrOrStderr(), "", "Wrote the private key to "+item.Printable(args[0])+". Daemons need only the public key, in trusted_keys.")
			_, err = fmt.Fprintln(command.OutOrStdout(), secret.FormatPublic(key))
			return err
		},
	}
}
