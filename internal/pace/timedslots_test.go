package pace

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestATimedSlotIsFreeOnceItIsReleasedOrItsTimeIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots, began := NewTimedSlots(1, time.Second), time.Now()
		slots.Acquire()()
		hung := slots.Acquire()
		slots.Acquire()
		hung() // That must not free the slot of the next.
		slots.Acquire()()
		if took := time.Since(began); took != 2*time.Second {
			t.Errorf("two that hang have held up the rest for %s, want 2s", took)
		}
	})
}
