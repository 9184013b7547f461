package controller

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAStageLeadsToThoseThatTakeItsTagOrPathInTheSameRepo(t *testing.T) {
	tag, prod := handover{repo: "fleet", tag: "proven"}, handover{repo: "fleet", path: "prod"}
	got := nextStages([]stage{
		{name: "dev", gives: []handover{tag, prod, prod}},
		{name: "staging", takes: []handover{tag}},
		{name: "prod", takes: []handover{prod}, gives: []handover{prod}},
		{name: "elsewhere", takes: []handover{{repo: "other", tag: "proven"}, {repo: "fleet", path: "proven"}}},
	})
	if diff := cmp.Diff(map[string][]string{"dev": {"prod", "staging"}}, got); diff != "" {
		t.Error(diff)
	}
}
