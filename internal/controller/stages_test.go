package controller

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAStageLeadsToThoseThatTakeItsTagOrPathInTheSameRepo(t *testing.T) {
	tag, prod := handover{Repo: "fleet", Tag: "proven"}, handover{Repo: "fleet", Path: "prod"}
	got := nextStages([]stage{
		{Name: "dev", Gives: []handover{tag, prod, prod}},
		{Name: "staging", Takes: []handover{tag}},
		{Name: "prod", Takes: []handover{prod}, Gives: []handover{prod}},
		{Name: "elsewhere", Takes: []handover{{Repo: "other", Tag: "proven"}, {Repo: "fleet", Path: "proven"}}},
	})
	if diff := cmp.Diff(map[string][]string{"dev": {"prod", "staging"}}, got); diff != "" {
		t.Error(diff)
	}
}
