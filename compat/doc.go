// Package compat tests gormflake beside other libraries. It is a module of its
// own, so that users do not depend on them.
package compat
