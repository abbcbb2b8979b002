package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gormflake/gormflake/internal/dsn"
	"github.com/gormflake/gormflake/internal/idtext"
	"github.com/gormflake/gormflake/internal/ptr"
	"github.com/gormflake/gormflake/snowflake"
)

const maxLineSize = 1 << 20

func newDecodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decode [--layout LAYOUT] [--json] [ID...]",
		Short: "Show the time, worker and sequence of IDs",
		Long: `Show the time, worker and sequence of each ID, and its shard if the layout has
shard bits. Without arguments, or with "-", read IDs from standard input. What
cannot be read is reported with its line, the rest is still decoded, and the
exit status is 1.

An ID does not know its layout: 'gormflake workers' shows a database's.
LAYOUT is a preset, a preset with changes (twitter,epoch=2020-01-01), or in full:
  ` + snowflake.Default().String() + `
Presets: ` + strings.Join(slices.Sorted(maps.Keys(snowflake.Presets())), " "),
		Example: `  gormflake decode 847291837461729280
  gormflake decode --layout twitter --json 1050118621198921728
  gormflake decode < ids.txt`,
	}
	layout := addLayoutFlag(cmd, "layout of the IDs (default: default)")
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object a line")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d := decoder{asJSON: *asJSON, out: cmd.OutOrStdout(), errOut: cmd.ErrOrStderr()}
		d.layout = *cmp.Or(layout.value, ptr.To(snowflake.Default()))
		if len(args) == 0 {
			args = []string{"-"}
		}
		for i, arg := range args {
			var err error
			if arg == "-" {
				err = d.read(cmd.InOrStdin())
			} else {
				err = d.line(fmt.Sprintf("argument %d", i+1), arg)
			}
			if err != nil {
				return err
			}
		}
		switch {
		case d.failed > 0:
			return fmt.Errorf("%d of %d could not be decoded", d.failed, d.failed+d.decoded)
		case d.decoded == 0:
			return usagef("no ID is given: pass IDs as arguments or on standard input")
		}
		return nil
	}
	return cmd
}

type decoder struct {
	layout          snowflake.Layout
	asJSON          bool
	out, errOut     io.Writer
	decoded, failed int
}

func (d *decoder) read(in io.Reader) error {
	// PowerShell and Excel write UTF-16, which the byte order mark announces.
	lines := bufio.NewScanner(transform.NewReader(in, textunicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineSize)
	n := 0
	for lines.Scan() {
		for line := range strings.SplitSeq(lines.Text(), "\r") {
			n++
			if err := d.line(fmt.Sprintf("line %d", n), line); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than %d bytes: put one ID on each line", n+1, maxLineSize)
	}
	return lines.Err()
}

// isWrapping reports whether r can surround a pasted ID: spaces, invisible marks,
// quotes, list punctuation, table borders, and a spreadsheet's ="...".
func isWrapping(r rune) bool {
	return unicode.IsSpace(r) || unicode.In(r, unicode.Cf, unicode.Quotation_Mark) ||
		strings.ContainsRune("`,;[]|=，", r)
}

// line decodes the IDs of one line. Its error is a failure to write.
func (d *decoder) line(place, text string) error {
	text = dsn.Mask(text) // before it is split, since a password can hold any separator
	fields := strings.FieldsFunc(text, isWrapping)
	// A short piece means one number with separators, as in 847,291,837 or 8,47E+17, and not a list.
	if len(fields) > 1 && slices.ContainsFunc(fields, func(f string) bool { return len(f) <= 4 }) {
		fields = []string{strings.TrimFunc(text, isWrapping)}
	}
	for _, field := range fields {
		id, err := idtext.Decode(field, d.layout)
		if err != nil {
			d.failed++
			_, err = fmt.Fprintf(d.errOut, "gormflake: %s: %s\n", place, err)
			return err
		}
		d.decoded++
		if err := d.print(id); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) print(id idtext.Decoded) error {
	if d.asJSON {
		return json.NewEncoder(d.out).Encode(id)
	}
	var split, shard string
	if bits := d.layout.MachineBits; d.layout.DatacenterBits > 0 {
		split = fmt.Sprintf(" (datacenter %d, machine %d)", id.Worker>>bits, id.Worker&(1<<bits-1))
	}
	if id.Shard != nil {
		shard = fmt.Sprintf("  shard %d", *id.Shard)
	}
	_, err := fmt.Fprintf(d.out, "%d  %s  worker %d%s  sequence %d%s\n",
		id.ID, id.Time, id.Worker, split, id.Sequence, shard)
	return err
}
