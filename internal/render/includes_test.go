package render

import "testing"

func TestADirectoryWithNoKustomizationIsEditedWhereEachObjectComesFrom(t *testing.T) {
	in := &Includes{
		files: map[string]string{
			"base": "base/kustomization.yaml", "prod/shop": "prod/shop/kustomization.yaml",
			"prod/shop/db": "prod/shop/db/kustomization.yaml",
		},
		names: map[string][]string{
			"base": {"base/web.yaml"}, "prod/shop": {"base", "prod/shop/db"}, "prod/shop/db": {"prod/shop/db/db.yaml"},
		},
		users: map[string][]string{"base": {"prod/shop"}, "prod/shop/db": {"prod/shop"}},
	}
	for _, c := range []struct{ unit, file, want string }{
		{"prod", "prod/plain.yaml", "prod/plain.yaml"},
		{"prod", "base/web.yaml", "prod/shop"},
		{"prod", "prod/shop/db/db.yaml", "prod/shop"},
		{".", "base/web.yaml", "prod/shop"},
		{"prod/shop", "base/web.yaml", ""},
		{"prod/plain.yaml", "prod/plain.yaml", ""},
	} {
		if got := in.EnclosingKustomization(c.unit, c.file); got != c.want {
			t.Errorf("%s in %s: %q, want %q", c.file, c.unit, got, c.want)
		}
	}
}
