//go:build ignore

package main

import (
	"errors"
	"log"
	"os"

	"entgo.io/ent/entc"
	"entgo.io/ent/entc/gen"
)

func main() {
	storage, err := gen.NewStorage("sql")
	if err != nil {
		log.Fatal(err)
	}
	storage.SchemaMode &^= gen.Migrate // the tests create their table, and ent's migration is slow to compile
	config := &gen.Config{Storage: storage, Features: []gen.Feature{gen.FeatureExecQuery}}
	err = entc.Generate("./schema", config, entc.TemplateFiles("gormflake.tmpl"))
	if err := errors.Join(err, os.RemoveAll("enttest"), os.RemoveAll("runtime"), os.RemoveAll("hook")); err != nil {
		log.Fatal(err)
	}
}
