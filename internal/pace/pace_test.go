package pace

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestRepairsAreSpacedOutOnlyInAFight(t *testing.T) {
	for byController, limit := range map[bool]int{true: quickRepairs, false: patientRepairs} {
		synctest.Test(t, func(t *testing.T) {
			var fight Fight
			repair := func(want time.Duration) {
				t.Helper()
				fight = fight.Repaired(byController)
				if got := time.Until(fight.Until); got != want {
					t.Errorf("repair %d of %d: the next must wait %s, want %s", fight.repairs, limit, got, want)
				}
				time.Sleep(want)
			}
			for range limit - 1 {
				repair(0)
			}
			repair(minFightBackoff)
			repair(2 * minFightBackoff)
			time.Sleep(fightReset + time.Second)
			repair(0)
		})
	}
}
