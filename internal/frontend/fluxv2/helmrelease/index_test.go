package helmrelease

import (
	"slices"
	"testing"

	"github.com/weir-gitops/weir/internal/object"
)

func TestTheIndexHasEachReleaseUnderItsLastKeyAlone(t *testing.T) {
	var index storageIndex
	a, b := object.ID{Name: "a"}, object.ID{Name: "b"}
	shop, bank := storageKey{"shop", "web"}, storageKey{"bank", "web"}
	has := func(key storageKey, want ...object.ID) {
		t.Helper()
		if got := index.find(key); !slices.Equal(got, want) {
			t.Errorf("%v has %v, want %v", key, got, want)
		}
	}
	index.set(a, shop)
	index.set(b, shop)
	index.set(a, shop)
	has(shop, a, b)

	index.set(a, bank)
	has(shop, b)
	has(bank, a)

	index.set(a, storageKey{})
	index.set(b, storageKey{})
	if len(index.keys)+len(index.ids) > 0 {
		t.Errorf("it keeps %v and %v", index.keys, index.ids)
	}
}
