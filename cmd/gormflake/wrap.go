package main

import (
	"io"
	"strings"

	"github.com/gormflake/gormflake/internal/prose"
)

// hanging begins the further lines of a message that had to be wrapped.
const hanging = "    "

// wrapper has the arguments of prose.Wrap.
type wrapper func(prefix, indent, text string) string

// wrapperFor wraps only for a terminal. In a log a message stays on one line, where a search can find it.
func wrapperFor(out io.Writer) wrapper {
	if isTerminal(out) {
		return prose.Wrap
	}
	return func(prefix, _, text string) string { return prose.Printable(prefix+text) + "\n" }
}

// message keeps the text's own lines. It leaves indented SQL whole, since a break could fall in a string.
func (wrap wrapper) message(text string) string {
	var b strings.Builder
	for line := range strings.SplitSeq(strings.ReplaceAll(text, "\t", "  "), "\n") {
		if strings.HasPrefix(line, "  ") && strings.HasSuffix(line, ";") {
			b.WriteString(prose.Printable(line) + "\n")
		} else {
			b.WriteString(wrap("", hanging, line))
		}
	}
	return b.String()
}
