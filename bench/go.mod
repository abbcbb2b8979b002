module github.com/gormflake/gormflake/bench

go 1.26.0

require github.com/gormflake/gormflake v0.0.0

replace github.com/gormflake/gormflake => ../
