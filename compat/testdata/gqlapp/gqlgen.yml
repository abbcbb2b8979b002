schema: [schema.graphql]
exec: {filename: generated.go, package: main}
model: {filename: models.go, package: main}
skip_mod_tidy: true
skip_validation: true # the test compiles the code
models:
  ID: {model: github.com/gormflake/gormflake.SnowflakeID}
  Order: {model: github.com/gormflake/gormflake/compat/models.Order}
