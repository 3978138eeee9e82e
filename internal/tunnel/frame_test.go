package tunnel

import (
	"bytes"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// widePair returns streams of which b has accepted a, and the size of the largest frame from b.
func widePair(t *testing.T, carrier Carrier) (a, b *Stream, largest *int) {
	largest = new(int)
	a = NewStream(Carrier{Opener: true, Send: func(frame []byte) error { b.Deliver(frame); return nil }})
	carrier.Send = func(frame []byte) error {
		*largest = max(*largest, len(frame))
		a.Deliver(frame)
		return nil
	}
	b = NewStream(carrier)
	b.Accept()
	t.Cleanup(func() { _, _ = a.Close(), b.Close() })
	return a, b, largest
}

func TestFramesSuitThePeerAndTheCarrier(t *testing.T) {
	for want, carrier := range map[int]Carrier{
		frameHeader + narrowData: {}, frameHeader + wideData: {Wide: true}, 64 << 10: {Wide: true, MaxFrame: 64 << 10},
	} {
		synctest.Test(t, func(t *testing.T) {
			a, b, largest := widePair(t, carrier)
			_, err := b.Write(noise(Window))
			require.NoError(t, err)
			require.Equal(t, want, *largest)
			require.NoError(t, b.CloseWrite())
			got, err := io.ReadAll(a)
			require.NoError(t, err)
			require.True(t, bytes.Equal(noise(Window), got))
		})
	}
}

func TestAnOpenerStaysNarrowForTheReleaseBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var largest int
		s := NewStream(Carrier{Opener: true, Send: func(frame []byte) error { largest = max(largest, len(frame)); return nil }})
		defer s.Close()
		s.Deliver(frame(kindAccept, 0, nil))
		_, err := s.Write(noise(Window))
		require.NoError(t, err)
		require.Equal(t, frameHeader+narrowData, largest)
	})
}

func TestOnlyAnOpenerThatProbesBeatsBeforeItIsAnswered(t *testing.T) {
	for probes, want := range map[bool]int32{false: 0, true: 1} {
		synctest.Test(t, func(t *testing.T) {
			var beats atomic.Int32
			s := NewStream(Carrier{Opener: true, Probes: probes, Send: func([]byte) error { beats.Add(1); return nil }})
			defer s.Close()
			time.Sleep(probeBeats * BeatInterval)
			synctest.Wait()
			require.Equal(t, want, beats.Load())
		})
	}
}
