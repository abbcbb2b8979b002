// Package released has only tests. They take what earlier releases left behind,
// which is unfinished online migrations and saved plans, and carry on with it
// through the API of package migrate. testdata/README.md says how to add a release.
package released
