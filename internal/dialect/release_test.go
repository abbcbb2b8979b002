package dialect_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormflake/gormflake/internal/dialect"
	"github.com/gormflake/gormflake/internal/testdb"
)

func TestWhichReleasesMigrate(t *testing.T) {
	const my, maria, pg = dialect.MySQL, dialect.MariaDB, dialect.Postgres
	for _, c := range []struct {
		engine                             dialect.Engine
		version, comment, refusal, warning string
	}{
		{engine: my, version: "8.0.32"},
		{engine: my, version: "8.0.36-28", comment: "Percona Server (GPL), Release 28, Revision 47601f19"},
		{engine: my, version: "9.6.1-commercial"},
		{engine: my, version: "8.0.31", warning: "MySQL 8.0.31 is not among the tested versions (MySQL 8.0.32 to 9.6)"},
		{engine: my, version: "9.10.0", warning: "MySQL 9.10.0"},
		{engine: my, version: "8.0.9", refusal: "MySQL 8.0.9"},
		{engine: my, version: "5.7.44-log", refusal: "check_constraints, which came with 8.0.16"},
		{engine: my, version: "8.0.11-TiDB-v8.5.3-serverless", refusal: "is TiDB"},
		{engine: my, version: "8.0.30", comment: "TiDB Server (Apache License 2.0)", refusal: "is TiDB"},
		{engine: my, version: "5.7.25-OceanBase_CE-v4.3.5.6", refusal: "is OceanBase"},
		{engine: maria, version: "10.11.19-MariaDB-0+deb12u1"},
		{engine: maria, version: "5.5.5-10.11.2-MariaDB"},
		{engine: maria, version: "11.4.2-MariaDB", warning: "(MariaDB 10.11)"},
		{engine: maria, version: "10.6.20-MariaDB", warning: "MariaDB 10.6.20"},
		{engine: maria, version: "5.5.56-MariaDB", refusal: "MariaDB 5.5.56"},
		{engine: pg, version: "PostgreSQL 18.1 on x86_64-pc-linux-gnu"},
		{engine: pg, version: "PostgreSQL 19beta1 on x86_64-pc-linux-gnu", warning: "PostgreSQL 19 "},
		{engine: pg, version: "PostgreSQL 13.20 on x86_64-pc-linux-gnu", warning: "PostgreSQL 13.20"},
		{engine: pg, version: "PostgreSQL 12.22 on x86_64-pc-linux-gnu", refusal: "came with 13"},
		{engine: pg, version: "PostgreSQL 9.6.24 on x86_64-pc-linux-gnu", refusal: "regcollation"},
		{engine: pg, version: "PostgreSQL 15.2-YB-2.25.0.0-b0 on x86_64-pc-linux-gnu", refusal: "is YugabyteDB"},
		{engine: dialect.SQLite, version: "3.26.0"},
		{engine: dialect.SQLite, version: "3.7.17", refusal: "table_xinfo"},
	} {
		warning, err := dialect.Release{Engine: c.engine, Version: c.version, Comment: c.comment}.CheckMigrates()
		if c.refusal != "" {
			require.ErrorContains(t, err, c.refusal, c.version)
			continue
		}
		require.NoError(t, err, c.version)
		require.Contains(t, warning, c.warning, c.version)
		require.Equal(t, c.warning == "", warning == "", c.version)
	}
}

func TestVitessIsRecognised(t *testing.T) {
	for release, vitess := range map[[2]string]bool{
		{"8.0.40-Vitess", ""}: true, {"8.0.22", "Version: 10.0.0 (Git revision a577cc4da)"}: true,
		{"8.4.2", "Source distribution"}: false,
	} {
		r := dialect.Release{Engine: dialect.MySQL, Version: release[0], Comment: release[1]}
		require.Equal(t, vitess, r.IsVitess(), release)
	}
}

func TestTheTestServersAreSupported(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db *testdb.DB) {
		release, err := db.Engine.Release(t.Context(), db)
		require.NoError(t, err)
		untested, err := release.CheckMigrates()
		require.NoError(t, err)
		require.Empty(t, untested)
	})
}
