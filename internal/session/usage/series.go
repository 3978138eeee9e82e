package usage

import (
	"encoding/json"
	"math/bits"
	"slices"
	"time"
)

// Span is an amount that is spread evenly from one millisecond of Unix time up to another.
type Span struct{ From, To, Amount int64 }

// MarshalJSON writes the start, the length and the amount, since spans are most of what is stored.
func (s Span) MarshalJSON() ([]byte, error) {
	return json.Marshal([3]int64{s.From, s.To - s.From, s.Amount})
}

// UnmarshalJSON reads what MarshalJSON writes.
func (s *Span) UnmarshalJSON(data []byte) error {
	var numbers [3]int64
	err := json.Unmarshal(data, &numbers)
	*s = Span{numbers[0], numbers[0] + numbers[1], numbers[2]}
	return err
}

// before is the part of the amount that comes before a time. Taking differences of it makes the parts
// of any split add up to the whole.
func (s Span) before(t int64) int64 {
	switch {
	case t <= s.From:
		return 0
	case t >= s.To:
		return s.Amount
	}
	high, low := bits.Mul64(uint64(s.Amount), uint64(t-s.From))
	part, _ := bits.Div64(high, low, uint64(s.To-s.From))
	return int64(part)
}

func (s Span) within(from, to int64) Span {
	return Span{max(s.From, from), min(s.To, to), s.before(to) - s.before(from)}
}

// solid reports whether it has one for each millisecond, as a stretch of time does.
func (s Span) solid() bool { return s.Amount == s.To-s.From }

// Series is one measure over time: spans in order that do not overlap. It is never changed in place.
type Series []Span

// grains are the lengths to which a series gives up detail, each a multiple of the one before. Every
// time zone's day begins at a multiple of the last.
var grains = []time.Duration{time.Second, 10 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute}

// plus appends spans, and then gives up detail for as long as there are more than so many.
func (s Series) plus(most int, spans ...Span) Series {
	s = slices.Clone(s)
	for _, span := range spans {
		switch last := len(s) - 1; {
		case span.Amount <= 0:
		case last >= 0 && (span.From < s[last].To || span.From == s[last].To && span.solid() && s[last].solid()):
			// What a clock that is behind has dated counts as late as what came before it.
			s[last].To, s[last].Amount = max(s[last].To, span.To), s[last].Amount+span.Amount
		default:
			s = append(s, span)
		}
	}
	for _, grain := range grains {
		if len(s) > most {
			s = s.folded(grain.Milliseconds())
		}
	}
	return s
}

// folded joins the spans that lie within the same multiple of a grain.
func (s Series) folded(grain int64) (folded Series) {
	for _, span := range s {
		if last := len(folded) - 1; last >= 0 && folded[last].From/grain == (span.To-1)/grain {
			folded[last].To, folded[last].Amount = span.To, folded[last].Amount+span.Amount
		} else {
			folded = append(folded, span)
		}
	}
	return folded
}

// split shows visit each part of the series from one time to another, by steps that count from the first.
func (s Series) split(from, to, step int64, visit func(start int64, part Span)) {
	for _, span := range s {
		for start := from + max(0, span.From-from)/step*step; start < min(span.To, to); start += step {
			if part := span.within(start, min(start+step, to)); part.Amount > 0 {
				visit(start, part)
			}
		}
	}
}
