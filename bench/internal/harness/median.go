package harness

import "slices"

// Median returns the middle value, or the mean of the two in the middle.
func Median[N ~int64 | ~float64](values []N) N {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// MedianRatio compares two contenders within each round, so that the machine's drift cancels out.
func MedianRatio[N ~int64 | ~float64](a, b []N) float64 {
	ratios := make([]float64, len(a))
	for round := range ratios {
		ratios[round] = float64(a[round]) / float64(b[round])
	}
	return Median(ratios)
}
