package e2e

import "github.com/weir-gitops/weir/test/testbed"

// A pod whose image has the tag testbed.SlowImage stays pending until a test releases it.

// tryReleasePods releases those that exist now. It is for the condition of a wait, since pods may come and go meanwhile.
func (w *world) tryReleasePods() {
	w.t.Helper()
	w.kubectlWith("", "label", "pods", "--all", "--overwrite", testbed.Released+"=yes")
}

// releaseAllPods lets all slow pods go on, once there is a pod.
func (w *world) releaseAllPods() {
	w.t.Helper()
	eventually(w.t, "there is a pod", func() bool { return w.kubectl("get", "pods", "-o", "name") != "" })
	w.kubectl("label", "pods", "--all", "--overwrite", testbed.Released+"=yes")
}

// releasePods lets the slow pods of a Job or a Deployment go on, once there is one.
func (w *world) releasePods(selector string) {
	w.t.Helper()
	eventually(w.t, "there is a pod of "+selector, func() bool {
		return w.kubectl("get", "pods", "-o", "name", "-l", selector+",!"+testbed.Released) != ""
	})
	w.kubectl("label", "pods", "-l", selector, testbed.Released+"=true")
}

// releaseSlowPod lets the pod of a rollout to testbed.SlowImage become ready.
func (w *world) releaseSlowPod() {
	eventually(w.t, "the new pod exists", func() bool {
		return w.kubectl("get", "pods", "--field-selector", "status.phase=Pending", "-o", "name") != ""
	})
	w.kubectl("label", "pods", "--field-selector", "status.phase=Pending", testbed.Released+"=yes")
}

// finishRollout releases slow pods until the Deployment web is rolled out.
func (w *world) finishRollout() {
	w.t.Helper()
	eventually(w.t, "web is rolled out", func() bool {
		w.tryReleasePods()
		return w.kubectlWith("", "rollout", "status", "deployment/web", "--timeout=1s").code == 0
	})
}
