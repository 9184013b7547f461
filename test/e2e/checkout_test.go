package e2e

import "testing"

func TestCheckoutThatGitDistrustsIsAnErrorWhereItsOriginMatters(t *testing.T) {
	w := newWorld(t)
	w.commit(files{"a.yaml": configMap("a", "1")})
	// This is git's own way to test its check of the owner, and needs no second user.
	w.env = []string{"GIT_TEST_ASSUME_DIFFERENT_OWNER=1"}
	w.weir("apply", "--name", "default").exits(1).says("dubious ownership", "safe.directory")
	w.absent("configmap/a")
	w.weir("render").exits(0).says("ConfigMap")
}

func TestDiffOfACheckoutThatGitDistrustsDoesNotReadChartsFromTheRemote(t *testing.T) {
	w := newWorld(t)
	w.overHTTP()
	w.commit(with(chartIn("charts/app", "1.0.0", nil), w.app("")))
	w.git("remote", "set-url", "origin", w.url)
	w.env = []string{"GIT_TEST_ASSUME_DIFFERENT_OWNER=1"}
	w.weir("diff").exits(2).says("cannot tell which repo", "dubious ownership")
}
