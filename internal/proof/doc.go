// Package proof holds the tests that judge the product from outside: real
// processes on real servers under faults, and the shape of the module.
//
// The fault tests run one round by default. For a long run:
//
//	go test ./internal/proof -run UnderFaults -v -timeout 0 -rounds 20
package proof
