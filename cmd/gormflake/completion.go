package main

import (
	"github.com/spf13/cobra"
)

// addCompletionCommand adds cobra's own command, which writes to the output that root has at this moment.
// Left alone, it answers an unknown shell with its help and status 0, and the help ends up in a startup file.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() != "completion" {
			continue
		}
		cmd.Args = cobra.ArbitraryArgs
		cmd.RunE = func(*cobra.Command, []string) error {
			return usagef("completion needs one of these shells: bash, zsh, fish or powershell")
		}
	}
}
