package status

import (
	"testing"
	"time"
)

func TestANewSuspensionOrFreezeNeverShortensAnother(t *testing.T) {
	const hour, noEnd = 3600, 0
	for _, c := range []struct {
		first, second float64
		lasts         bool
	}{
		{hour, hour, false},
		{3 * hour, hour, true},
		{hour, 3 * hour, true},
		{noEnd, hour, true},
		{hour, noEnd, true},
	} {
		var controls Controls
		for _, seconds := range []float64{c.first, c.second} {
			controls = controls.With(ControlChange{Suspend: &Suspend{Seconds: seconds}}, noon)
			controls = controls.With(ControlChange{Freeze: &StartFreeze{Seconds: seconds}}, noon)
		}
		later := controls.At(noon.Add(2 * time.Hour))
		if later.Any() != c.lasts || later.Freeze.InForce() != c.lasts {
			t.Errorf("%vs and then %vs: after two hours, the controls are %+v", c.first, c.second, later)
		}
	}
}
