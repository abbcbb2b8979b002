package ddl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const awkward = "CREATE TABLE `t(` (\n" +
	"  `a``, b` int(8) unsigned zerofill NOT NULL AUTO_INCREMENT COMMENT 'it''s \\\\ AUTO_INCREMENT, (int\\'',\n" +
	"  `a` tinyint DEFAULT ((1 + 1)) /*!80023 INVISIBLE */,\n" +
	"  `s` enum('int',')') DEFAULT NULL,\n" +
	"  PRIMARY KEY (`a``, b`)\n" +
	") ENGINE=InnoDB COMMENT='('"

func TestAColumnKeepsAllButItsType(t *testing.T) {
	d, err := parse(awkward)
	require.NoError(t, err)
	assert.Len(t, d.items, 4)
	assert.Equal(t, ") ENGINE=InnoDB COMMENT='('", d.tail)

	got, err := d.column("a`, b", "bigint unsigned", false)
	require.NoError(t, err)
	assert.Equal(t, "`a``, b` bigint unsigned NOT NULL COMMENT 'it''s \\\\ AUTO_INCREMENT, (int\\''", got)
	got, err = d.column("a", "bigint", true)
	require.NoError(t, err)
	assert.Equal(t, "`a` bigint AUTO_INCREMENT DEFAULT ((1 + 1)) /*!80023 INVISIBLE */", got)

	for _, name := range []string{"s", "missing"} {
		_, err = d.column(name, "bigint", false)
		assert.ErrorContains(t, err, "no integer column")
	}
	for _, broken := range []string{"", "CREATE TABLE t (a int", "CREATE TABLE t (a int COMMENT 'x)", ") ("} {
		_, err = parse(broken)
		assert.Error(t, err, broken)
	}
}

func FuzzDefinition(f *testing.F) {
	f.Add(awkward, "a")
	f.Add(awkward, "a`, b")
	f.Fuzz(func(t *testing.T, text, name string) {
		d, err := parse(text)
		if err != nil {
			return
		}
		items := make([]string, len(d.items))
		for i, it := range d.items {
			items[i] = it.String()
		}
		squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }
		require.Equal(t, squeeze(text), squeeze(d.head+strings.Join(items, ",")+d.tail), "nothing is lost")

		column, err := d.column(name, "bigint", false)
		if err != nil {
			return
		}
		again, err := parse("(" + column + ")")
		require.NoError(t, err)
		require.Len(t, again.items, 1, "a definition cannot reach into the next clause")
		require.Equal(t, Quote(name), again.items[0][0].Text)
	})
}

// The journal stores digests, so another one would restart a copy that the first release began.
func TestTheReleasedDigestIsKept(t *testing.T) {
	d, err := parse(strings.Replace(awkward, "InnoDB", "InnoDB AUTO_INCREMENT=42", 1))
	require.NoError(t, err)
	assert.Equal(t, "42", d.AutoIncrement())
	assert.Equal(t, "5d047eb434911f0940aec3768783e355df1326e6064cff4e7a7614900755e86f", d.Digest())
}
