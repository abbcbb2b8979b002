package refs

import (
	"math"
	"math/bits"
	"slices"

	"github.com/gormflake/gormflake/migrate/internal/schema"
)

// Evidence is counted in bits: n bits are a coincidence of one in 2^n.
const (
	// neighbours is how many keys on each side of one show how dense the keys are there.
	neighbours = 8
	// missBits is what a value that is no key counts against a column. Orphans are rare, and no surprise.
	missBits = 4
)

// keySet is what is known of a key's values.
type keySet struct {
	*schema.Column
	// known is sorted, and whole means that there are no others. All keys are from lo to hi.
	known  []int64
	whole  bool
	lo, hi int64
	// luck is, for each known key, how unlikely a number near it is to be a key. usual is that for the others.
	luck  []float64
	usual float64
	// dense means that the sample shows no holes, so that to look a value up would say no more than the range.
	dense bool
	// probed holds the values that were looked up and found.
	probed map[int64]bool
}

func newKeySet(key *schema.Column, e Extract) *keySet {
	k := &keySet{Column: key, known: e.Values[key], whole: e.Whole, probed: map[int64]bool{}}
	k.luck = make([]float64, len(k.known))
	switch n := len(k.known); {
	case n == 0:
	case !e.Whole && e.Order != key: // scattered keys show neither the range nor the density
		k.lo, k.hi = 1, key.Max
	default:
		k.lo, k.hi = k.known[0], k.known[n-1]
		k.measure()
	}
	return k
}

// measure leaves out the step between keys, as in 10, 20, 30 or under auto_increment_increment,
// because other numbers in the same database are likely to keep it too.
func (k *keySet) measure() {
	var step int64
	for _, v := range k.known[1:] {
		for gap := v - k.lo; gap != 0; {
			step, gap = gap, step%gap
		}
	}
	for i := range k.known {
		if gap := min(k.meanGap(i, -1), k.meanGap(i, 1)); !math.IsInf(gap, 1) {
			k.luck[i] = math.Log2(gap / float64(step))
		}
	}
	k.usual = math.Inf(1)
	for part := range slices.Chunk(k.luck, len(k.luck)/4+1) {
		sum := 0.0
		for _, luck := range part {
			sum += luck
		}
		k.usual = min(k.usual, sum/float64(len(part)))
	}
	k.dense = !k.whole && step == 1 && slices.Max(k.luck) == 0
}

// meanGap is the distance between the keys on one side of a key, as far as they are of its magnitude.
func (k *keySet) meanGap(i, side int) float64 {
	gap, v := math.Inf(1), k.known[i]
	for n := 1; n <= neighbours && 0 <= i+n*side && i+n*side < len(k.known); n++ {
		other := k.known[i+n*side]
		if other/2 > v || v/2 > other {
			break
		}
		gap = math.Abs(float64(other-v)) / float64(n)
	}
	return gap
}

func (k *keySet) magnitude() int { return bits.Len64(uint64(k.hi)) }

// within returns those of the sorted values that are in the key's range.
func (k *keySet) within(values []int64) []int64 {
	from, _ := slices.BinarySearch(values, k.lo)
	to, found := slices.BinarySearch(values, k.hi)
	if found {
		to++
	}
	return values[from:to]
}

// find reports whether v, which is in the range, is a key, and how unlikely that is by chance.
func (k *keySet) find(v int64) (luck float64, found bool) {
	if i, found := slices.BinarySearch(k.known, v); found {
		return k.luck[i], true
	}
	return k.usual, k.dense || k.probed[v]
}

// admits is a quick look at whether half of the values could be keys.
func (k *keySet) admits(values []int64) bool {
	inside := k.within(values)
	if len(inside)*2 < len(values) {
		return false
	}
	const tries = 6
	for i := range tries {
		if _, found := k.find(inside[i*len(inside)/tries]); found || !k.whole {
			return true
		}
	}
	return false
}

// fit is how well a column's values agree with a key.
type fit struct {
	key *keySet
	// named means that the column's name points to the key.
	named bool
	Sample
	// holes is the evidence that the values avoid the holes between the keys, and
	// ends that they begin and end where the keys do. Small numbers give little of either.
	holes, ends float64
}

// estimate returns the fit that the values would have if all in the key's range were keys.
func (k *keySet) estimate(values []int64, named bool) fit {
	f, inside := fit{key: k, named: named}, k.within(values)
	f.Values, f.Found = len(values), len(inside)
	if len(inside) > 0 {
		slack := float64(k.hi-inside[len(inside)-1]) + float64(inside[0]-k.lo)
		f.holes, f.ends = k.usual*float64(len(inside)), math.Log2(float64(k.hi)/(slack+1))
	}
	return f
}

// count corrects an estimate, once the values have been looked up.
func (f *fit) count(values []int64) {
	f.Found, f.holes = 0, 0
	for _, v := range f.key.within(values) {
		if luck, found := f.key.find(v); found {
			f.Found, f.holes = f.Found+1, f.holes+luck
		}
	}
	f.holes = max(0, f.holes-missBits*float64(f.Values-f.Found))
}

// score ranks the keys that a column may refer to.
func (f fit) score() float64 {
	sum := f.holes + f.ends - missBits*10*float64(f.Values-f.Found)/float64(max(f.Values, 1))
	if f.named {
		sum += nameBits
	}
	return sum
}

// agrees allows for some orphans.
func (s Sample) agrees() bool { return s.Found*10 >= s.Values*9 }

// plausible allows for many, as in a log that outlives the rows that it is about.
func (s Sample) plausible() bool { return s.Found*2 >= s.Values }
