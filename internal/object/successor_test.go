package object

import (
	"strings"
	"testing"
)

func TestSuccessorOfAVersion(t *testing.T) {
	const flux = "source.toolkit.fluxcd.io"
	for _, c := range []struct{ group, own, served, want string }{
		{flux, "v1beta2", flux + "/v1", "v1"},
		{flux, "v1beta1", "v1beta2 v1beta3", "v1beta3"},
		{flux, "v1beta1", "v1 v1beta2", "v1"},
		{flux, "v1beta2", "v1 v1beta2", ""},
		{flux, "v1beta3", "v1beta2", ""},
		{flux, "v2beta1", "v1", ""},
		{flux, "v1alpha1", "v1", ""},
		{"batch", "v1beta1", "v1", ""},
	} {
		if got := (GroupKind{Group: c.group}).Successor(c.own, strings.Fields(c.served)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
