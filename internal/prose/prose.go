// Package prose lays text out for a terminal.
package prose

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Width is the most columns that a line takes, unless one word is longer. It is counted in bytes,
// of which no character has fewer than it has columns.
const Width = 100

// word is what must stay on one line to be pasted: a flag with its value, and anything in backquotes.
var word = regexp.MustCompile(" *(?:--[a-z-]+ )?(?:`[^`]{1,90}`|[^ ])+")

// Printable escapes control characters, so that a name can neither steer a terminal nor end an SQL comment.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Wrap returns printable lines, each with its newline. The first begins with prefix and the others with indent.
func Wrap(prefix, indent, text string) string {
	return fill(prefix, indent, word.FindAllString(Printable(text), -1))
}

// List is Wrap for names, which it joins with commas and never breaks, even if they have spaces.
func List(prefix, indent string, names []string) string {
	words := make([]string, len(names))
	for i, name := range names {
		words[i] = " " + Printable(name)
		if i < len(names)-1 {
			words[i] += ","
		}
	}
	return fill(prefix, indent, words)
}

// fill takes words with the spaces before them.
func fill(prefix, indent string, words []string) string {
	var b strings.Builder
	line := Printable(prefix)
	for i, w := range words {
		if len(line)+len(w) > Width && (i > 0 || len(line) > len(indent)) {
			b.WriteString(strings.TrimRight(line, " ") + "\n")
			line, w = indent, strings.TrimLeft(w, " ")
		}
		line += w
	}
	return b.String() + line + "\n"
}

var bareWord = regexp.MustCompile(`^[\pL\pN_@%+=:,./-]+$`)

// ShellWord quotes text for a POSIX shell, where that is needed.
func ShellWord(text string) string {
	switch {
	case bareWord.MatchString(text):
		return text
	case Printable(text) != text:
		return "$'" + Printable(strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text)) + "'"
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
