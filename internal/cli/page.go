package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os/exec"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/pace"
)

type pageFlags struct {
	ui        *ui
	daemon    daemonFlags
	port      uint16
	noBrowser bool
}

func uiCommand(ui *ui) *cobra.Command {
	page := &pageFlags{ui: ui}
	command := &cobra.Command{
		Use: "ui", Short: "Open the daemon's web page", Args: takes(cobra.NoArgs),
		Long: "Open the daemon's web page. If that takes a port-forward or the API key, it runs until Ctrl-C.\n" +
			"It follows the leader from pod to pod.",
		RunE: func(command *cobra.Command, _ []string) error { return page.show(command.Context()) },
	}
	command.Flags().Uint16Var(&page.port, "port", 0, "local `port` of the port-forward (default: a free one)")
	command.Flags().BoolVar(&page.noBrowser, "no-browser", false, "only print the address")
	page.daemon.bindWhole(command)
	return command
}

func (f *pageFlags) show(ctx context.Context) error {
	address, err := f.daemon.address(ctx)
	if err != nil {
		return err
	}
	if address == "" {
		return f.showLeader(ctx)
	}
	client, err := newClient(address, f.daemon.keyOfNamed)
	if err != nil {
		return err
	}
	if client.NeedsKey(ctx) {
		return f.serve(ctx, client.Proxy(), func(ctx context.Context) { <-ctx.Done() })
	}
	f.open(client.Page())
	return nil
}

// showLeader keeps the page at one address, whichever pod leads.
func (f *pageFlags) showLeader(ctx context.Context) error {
	client, leader, err := f.daemon.forward(ctx)
	if err != nil {
		return err
	}
	return f.serve(ctx, client.Proxy(), func(ctx context.Context) { f.watchLeader(ctx, leader) })
}

// watchLeader warns of a daemon that is down. It also moves on from one that has lost its Lease but goes on answering.
func (f *pageFlags) watchLeader(ctx context.Context, leader *leaderTunnel) {
	retries := retryWarner{screen: f.ui.err}
	for pace.Sleep(ctx, 5*time.Second) {
		_, err := leader.Renew(ctx, leader.Address())
		if ctx.Err() == nil {
			retries.note(err)
		}
	}
}

// serve offers the page on this machine for as long as work runs.
func (f *pageFlags) serve(ctx context.Context, handler http.Handler, work func(context.Context)) error {
	listener, err := listen(ctx, fmt.Sprint("127.0.0.1:", f.port), "page", "--port")
	if err != nil {
		return err
	}
	f.open("http://" + listener.Addr().String() + "/")
	f.ui.err.line(faint, "Forwarding until Ctrl-C.")
	handlers := map[net.Listener]http.Handler{listener: handler}
	return runWith(ctx, handlers, slog.New(slog.DiscardHandler), func(ctx context.Context) error {
		work(ctx)
		return nil
	})
}

func (f *pageFlags) open(address string) {
	f.ui.out.line(plain, "%s", address)
	if !f.noBrowser {
		browse(address)
	}
}

// browse opens a browser. A failure is not reported, since the address has been printed.
func browse(address string) {
	var opener *exec.Cmd
	switch runtime.GOOS {
	case "darwin":
		opener = exec.Command("open", address)
	case "windows":
		opener = exec.Command("rundll32", "url.dll,FileProtocolHandler", address)
	default:
		opener = exec.Command("xdg-open", address)
	}
	if err := opener.Start(); err == nil {
		_ = opener.Process.Release()
	}
}
