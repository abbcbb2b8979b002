package mysql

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
	d, err := parseDefinition(awkward)
	require.NoError(t, err)
	assert.Len(t, d.Items, 4)
	assert.Equal(t, ") ENGINE=InnoDB COMMENT='('", d.Tail)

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
		_, err = parseDefinition(broken)
		assert.Error(t, err, broken)
	}
}

func FuzzDefinition(f *testing.F) {
	f.Add(awkward, "a")
	f.Add(awkward, "a`, b")
	f.Fuzz(func(t *testing.T, text, name string) {
		d, err := parseDefinition(text)
		if err != nil {
			return
		}
		items := make([]string, len(d.Items))
		for i, it := range d.Items {
			items[i] = it.String()
		}
		squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }
		require.Equal(t, squeeze(text), squeeze(d.Head+strings.Join(items, ",")+d.Tail), "nothing is lost")

		column, err := d.column(name, "bigint", false)
		if err != nil {
			return
		}
		again, err := parseDefinition("(" + column + ")")
		require.NoError(t, err)
		require.Len(t, again.Items, 1, "a definition cannot reach into the next clause")
		require.Equal(t, quote(name), again.Items[0][0])
	})
}

func TestGrants(t *testing.T) {
	g := parseGrants([]string{
		"GRANT SELECT, INSERT ON *.* TO `u`@`%`",
		"REVOKE INSERT ON `locked`.* FROM `u`@`%`",
		"GRANT ALL PRIVILEGES ON `shop\\_%`.* TO `u`@`%`",
		"GRANT ALTER, UPDATE (`a`, `b`) ON `crm`.`o``t` TO `u`@`%`",
		"GRANT `role`@`%` TO `u`@`%`",
	})
	for want, questions := range map[bool][][3]string{
		true:  {{"SELECT", "locked", "t"}, {"INSERT", "any", "t"}, {"ALTER", "shop_1", "t"}, {"ALTER", "crm", "o`t"}},
		false: {{"INSERT", "locked", "t"}, {"ALTER", "shopx1", "t"}, {"ALTER", "crm", "t"}, {"UPDATE", "crm", "o`t"}},
	} {
		for _, q := range questions {
			assert.Equal(t, want, g.allow(q[0], q[1], q[2]), q)
		}
	}
}

func FuzzGrants(f *testing.F) {
	f.Add("GRANT ALTER ON `a\\_%`.`t` TO u")
	f.Fuzz(func(t *testing.T, line string) {
		if parseGrants([]string{line}).allow("ALTER", "a", "t") {
			assert.Regexp(t, "ALTER|ALL PRIVILEGES", line)
		}
	})
}

// The journal stores digests, so another one would restart a copy that the first release began.
func TestTheReleasedDigestIsKept(t *testing.T) {
	d, err := parseDefinition(strings.Replace(awkward, "InnoDB", "InnoDB AUTO_INCREMENT=42", 1))
	require.NoError(t, err)
	assert.Equal(t, "42", d.counter())
	assert.Equal(t, "5d047eb434911f0940aec3768783e355df1326e6064cff4e7a7614900755e86f", d.digest())
}
