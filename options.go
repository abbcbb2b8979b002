package gormflake

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/gormflake/gormflake/internal/model"
	"github.com/gormflake/gormflake/snowflake"
)

// Source supplies IDs. A [snowflake.Generator] is one, and the packages under
// source/ hold others. A field tagged snowflakeShard needs a source that also
// has a method like [snowflake.Generator.FillFor].
type Source interface {
	// Fill sets every element of ids to a positive ID that the source never
	// gives again. It is called concurrently, and sometimes while the caller's
	// transaction holds a connection.
	Fill(ctx context.Context, ids []int64) error
}

// Option configures a plugin. A wrong one is reported by [gorm.DB.Use].
type Option func(*config)

type config struct {
	listed []any
	layout *snowflake.Layout
	logger *slog.Logger
	shared *snowflake.Generator
	// keyspace is nil unless WithLeaseKeyspace was given.
	keyspace *string
	sources  map[string]model.Source
	err      error
}

// WithModels fills the primary keys of models that cannot be edited, such as
// those that embed [gorm.Model]. It also checks the models at once, and makes
// their tables known to a Create that names only the table.
func WithModels(models ...any) Option {
	return func(c *config) { c.listed = append(c.listed, models...) }
}

// WithLayout sets the layout of a new ID space, and refuses a space that has
// another. By default the recorded layout is adopted, or else [snowflake.Default].
func WithLayout(l snowflake.Layout) Option { return func(c *config) { c.layout = &l } }

// WithLogger sets where warnings and lease events go. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) {
		if logger != nil {
			c.logger = logger
		}
	}
}

// WithGenerator takes IDs from gen and leases nothing from the plugin's own
// database, which joins gen's ID space. Use it to share one generator between
// databases, or to choose the store or the worker. Its owner closes gen.
func WithGenerator(gen *snowflake.Generator) Option {
	return func(c *config) {
		c.shared = gen
		if gen == nil {
			c.err = errors.New("WithGenerator was given nil: make a generator with snowflake.New")
		}
	}
}

// WithLeaseKeyspace names the unsharded keyspace that holds the leases, for an application on a
// sharded keyspace of Vitess. On any other database it has no effect.
func WithLeaseKeyspace(name string) Option { return func(c *config) { c.keyspace = &name } }

// WithSource fills the fields tagged `gorm:"snowflake:NAME"` from source. Its
// owner closes source.
func WithSource(name string, source Source) Option {
	return func(c *config) {
		_, reserved := model.TagSwitch(model.TagKey, name)
		switch {
		case reserved:
			c.err = fmt.Errorf("WithSource: the name %q is reserved, "+
				"as are snowflake, true and false in any case: choose another", name)
		case name == "" || name != strings.TrimSpace(name) || strings.Contains(name, ";"):
			c.err = fmt.Errorf("WithSource: the name %q cannot be written in a tag: choose a plain word", name)
		case source == nil:
			c.err = fmt.Errorf("WithSource: the source %q is nil", name)
		case c.sources[name] != nil:
			c.err = fmt.Errorf("WithSource: the name %q is given twice", name)
		default:
			c.sources[name] = source
		}
	}
}
