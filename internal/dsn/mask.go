package dsn

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	// passwordKey leaves out TABLE.COLUMN=PARENT, whatever the column is called.
	passwordKey = regexp.MustCompile(
		`(?i)(?:^-*|[\s\p{Z}\p{Cf}\p{Pi}"'\x60,=(:]|[?&;][\w.-]*)\w*(?:password\d?|passwd|pwd|pass)\s*=`)
	// cutShort is a URL that ends within its password, as when a shell splits it at a space.
	cutShort   = regexp.MustCompile(`://[^/:\[@]*:\d*[^\d/?,]`)
	flagPrefix = regexp.MustCompile(`^--?[\w-]+=`)
)

// Mask hides the password of a text that may be a DSN. Any character can be part
// of a password, so it hides all from the first place where one could start to
// the last where one could end.
func Mask(text string) string {
	start, end := len(text), 0
	colon, at := strings.Index(text, ":"), strings.LastIndex(text, "@")
	if colon >= 0 && (at > colon || cutShort.MatchString(text)) {
		start, end = len(text)-len(strings.TrimPrefix(text[colon+1:], "//")), at
		if at < colon {
			end = len(text)
		}
	}
	if key := passwordKey.FindStringIndex(text); key != nil {
		start, end = min(start, key[1]), len(text)
	}
	if start >= end {
		return text
	}
	return text[:start] + "***" + text[end:]
}

// Redact masks the arguments that a message quotes whole.
func Redact(message string, args ...string) string {
	for _, arg := range args {
		arg = flagPrefix.ReplaceAllString(arg, "")
		if masked := Mask(arg); masked != arg {
			message = strings.NewReplacer(strconv.Quote(arg), strconv.Quote(masked), arg, masked).Replace(message)
		}
	}
	return message
}
