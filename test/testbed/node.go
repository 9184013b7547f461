package testbed

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"

	core "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// LogAnnotation is what a pod on a Node has printed.
const LogAnnotation = "testbed/log"

// StartNode adds a Node that does two jobs of a kubelet: it serves logs, and forwards ports, here to those of loopback.
// Its taint keeps DaemonSets away.
func (c *Cluster) StartNode(ctx context.Context, name string) (stop func(), err error) {
	kubelet := http.NewServeMux()
	kubelet.HandleFunc("/", forwardPorts)
	kubelet.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", c.serveLog)
	server := httptest.NewTLSServer(kubelet)
	port := int32(server.Listener.Addr().(*net.TCPAddr).Port)
	_, err = c.Client.CoreV1().Nodes().Create(ctx, &core.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       core.NodeSpec{Taints: []core.Taint{{Key: "testbed", Effect: core.TaintEffectNoSchedule}}},
		Status: core.NodeStatus{
			Addresses:       []core.NodeAddress{{Type: core.NodeInternalIP, Address: "127.0.0.1"}},
			DaemonEndpoints: core.NodeDaemonEndpoints{KubeletEndpoint: core.DaemonEndpoint{Port: port}},
		},
	}, metav1.CreateOptions{})
	return func() {
		// A Node that cannot be deleted does no harm, since it is tainted.
		_ = c.Client.CoreV1().Nodes().Delete(context.WithoutCancel(ctx), name, metav1.DeleteOptions{})
		server.Close()
	}, err
}

func (c *Cluster) serveLog(w http.ResponseWriter, r *http.Request) {
	pod, err := c.Client.CoreV1().Pods(r.PathValue("namespace")).Get(r.Context(), r.PathValue("pod"), metav1.GetOptions{})
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	lines := slices.Collect(strings.Lines(pod.Annotations[LogAnnotation]))
	if tail, err := strconv.Atoi(r.URL.Query().Get("tailLines")); err == nil {
		lines = lines[max(len(lines)-tail, 0):]
	}
	_, _ = io.WriteString(w, strings.Join(lines, "")) // The caller may hang up.
}

func forwardPorts(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{"portforward.k8s.io"}); err != nil {
		return
	}
	accept := func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			relay(stream)
		}()
		return nil
	}
	connection := spdy.NewResponseUpgrader().UpgradeResponse(w, r, accept)
	if connection != nil {
		<-connection.CloseChan()
	}
}

// relay closes the error stream of each pair at once, which says that there is no error.
func relay(stream httpstream.Stream) {
	defer stream.Close()
	if stream.Headers().Get(core.StreamType) != core.StreamTypeData {
		return
	}
	target, err := net.Dial("tcp", net.JoinHostPort("127.0.0.1", stream.Headers().Get(core.PortHeader)))
	if err != nil {
		return
	}
	go func() {
		defer func() { _ = target.Close() }()
		_, _ = io.Copy(target, stream) // either side may hang up
	}()
	_, _ = io.Copy(stream, target)
}
