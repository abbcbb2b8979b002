package mysql

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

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

func TestGlobalPrivileges(t *testing.T) {
	e := &Engine{grants: parseGrants([]string{
		"GRANT SELECT, SET USER ON *.* TO `u`@`%`",
		"GRANT AUDIT_ADMIN,SET_ANY_DEFINER ON *.* TO `u`@`%`",
		"GRANT ALL PRIVILEGES ON `shop`.* TO `u`@`%`",
		"GRANT PROXY ON ``@`` TO `u`@`%`",
	})}
	assert.True(t, e.HasGlobal("SET USER"))
	assert.True(t, e.HasGlobal("SUPER", "SET_ANY_DEFINER"))
	assert.False(t, e.HasGlobal("SUPER", "PROCESS", "PROXY"))
}
