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

func TestIndexesThatAChangeTouches(t *testing.T) {
	d, err := parse("CREATE TABLE `t` (\n  `a` int,\n  `s` text,\n  PRIMARY KEY (`a`,`s`(5)),\n  KEY `a` (`a`),\n" +
		"  UNIQUE KEY `f` (((`a` + 1))),\n  CONSTRAINT `k` FOREIGN KEY (`a`) REFERENCES `p``q` (`id`),\n" +
		"  CONSTRAINT `c` CHECK ((`a` > 0))\n) ENGINE=InnoDB")
	require.NoError(t, err)
	assert.True(t, d.HasPrefixInPrimaryKey())
	assert.Equal(t, []string{"RENAME INDEX `a` TO `a`"}, d.keepIndexes([]string{"a"}))
	assert.Equal(t, []string{"DROP INDEX `f`", "ADD UNIQUE KEY `f` (((`a` + 1)))"},
		d.rebuildFunctionalIndexes([]string{"a"}))

	keys := d.Constraints("FOREIGN")
	require.Len(t, keys, 1)
	assert.Equal(t, "p`q", keys[0].Parent())
	assert.Equal(t, "FOREIGN KEY (`a`) REFERENCES `new` (`id`)", keys[0].WithParent("new"))
}

func TestTableOptions(t *testing.T) {
	d, err := parse("CREATE TABLE `m` (`a` int) ENGINE=MRG_MyISAM COMMENT=' UNION=(`no`)' UNION=(`x`,`db`.`y`,`z,`)")
	require.NoError(t, err)
	assert.Equal(t, []string{"x", "z,"}, d.MergedTables())

	d, err = parse("CREATE TABLE `t` (`a` int NOT NULL AUTO_INCREMENT, CONSTRAINT `c` CHECK (1)) ENGINE=InnoDB\n" +
		"/*!50100 PARTITION BY HASH (`a`)\nPARTITIONS 2 */")
	require.NoError(t, err)
	assert.Equal(t, "(`a` bigint NOT NULL) ENGINE=InnoDB", d.TemporaryBody(map[string]string{"a": "bigint"}))
}
