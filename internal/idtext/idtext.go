// Package idtext reads decimal IDs strictly, so that a number which passed
// through a float is refused and never taken for the ID next to it. It also
// holds the decoded form that the command and the service both show.
package idtext

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/gormflake/gormflake/snowflake"
)

// maxLength is far above any int64. It keeps a refusal quick and its message short.
const maxLength = 64

// Parse reads an optional minus sign and decimal digits.
func Parse(text string) (int64, error) {
	if len(text) > maxLength {
		return 0, fmt.Errorf("a text of %d bytes is too long for an ID, which has at most 19 digits", len(text))
	}
	id, err := strconv.ParseInt(text, 10, 64)
	if err == nil && text[0] != '+' {
		return id, nil
	}
	digits := strings.TrimPrefix(text, "-")
	switch {
	case digits != "" && strings.Trim(digits, "0123456789") == "":
		return 0, fmt.Errorf("%s does not fit a signed 64-bit integer, so it is not an ID", text)
	case strings.ContainsAny(text, ".eE") && isFloat(text):
		return 0, fmt.Errorf("%s is a floating-point number, so its last digits may be lost: "+
			"fetch the ID again, and keep it as text in spreadsheets and JavaScript", text)
	}
	return 0, fmt.Errorf("%q is not an ID: it must be decimal digits only", text)
}

// ParseShardKey reads the key whose shard an ID is to carry. Space around it is ignored.
func ParseShardKey(text string) (int64, error) {
	text = strings.TrimSpace(text)
	key, err := Parse(text)
	switch {
	case text == "":
		return 0, errors.New("the shard key is empty: give a whole number of 0 or more, such as the customer's ID")
	case err != nil:
		return 0, fmt.Errorf("the shard key cannot be read: %w", err)
	case key < 0:
		return 0, fmt.Errorf("the shard key %d is negative, and has no shard: use a key of 0 or more", key)
	}
	return key, nil
}

func isFloat(text string) bool {
	_, err := strconv.ParseFloat(text, 64)
	return err == nil || errors.Is(err, strconv.ErrRange)
}

// TimeFormat is RFC 3339 with milliseconds.
const TimeFormat = "2006-01-02T15:04:05.000Z07:00"

// Decoded is an ID with its parts.
type Decoded struct {
	ID       int64  `json:"id,string"`
	Time     string `json:"time"`
	Worker   int    `json:"worker"`
	Sequence int    `json:"sequence"`
	// Shard is nil in a layout without shard bits.
	Shard *int `json:"shard,omitempty"`
}

// Decode parses an ID and splits it as the layout says.
func Decode(text string, layout snowflake.Layout) (Decoded, error) {
	id, err := Parse(text)
	if err != nil {
		return Decoded{}, err
	}
	parts, err := layout.Decode(id)
	decoded := Decoded{ID: id, Time: parts.Time.Format(TimeFormat), Worker: parts.Worker, Sequence: parts.Sequence}
	if layout.ShardBits > 0 {
		decoded.Shard = &parts.Shard
	}
	return decoded, err
}
