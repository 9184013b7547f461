package pace

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestATimedSlotIsFreeOnceItIsReleasedOrItsTimeIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots, began := NewTimedSlots(1, time.Second), time.Now()
		slots.Acquire(t.Context())()
		hung := slots.Acquire(t.Context())
		slots.Acquire(t.Context())
		hung() // That must not free the slot of the next.
		slots.Acquire(t.Context())()
		if took := time.Since(began); took != 2*time.Second {
			t.Errorf("two that hang have held up the rest for %s, want 2s", took)
		}
	})
}

func TestAWaitForATimedSlotEndsWithItsContextAndFreesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots, began := NewTimedSlots(1, time.Minute), time.Now()
		slots.Acquire(t.Context())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		slots.Acquire(ctx)()
		gaveUp := time.Since(began)
		slots.Acquire(t.Context())()
		if next := time.Since(began); gaveUp != time.Second || next != time.Minute {
			t.Errorf("the wait ended after %s, and the next got the slot after %s", gaveUp, next)
		}
	})
}
