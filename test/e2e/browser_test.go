package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// tab is a daemon's page in headless Chromium. In selectors and texts, $NS and $REG are as in manifests.
type tab struct {
	t   *testing.T
	w   *world
	ctx context.Context
}

func chromiumOptions(t *testing.T) []chromedp.ExecAllocatorOption {
	program, err := exec.LookPath("chromium")
	check(t, err)
	return append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.WindowSize(1200, 900), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // as root it does not start otherwise
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
}

// browse opens the address that weir ui prints.
func (d *running) browse() *tab {
	d.w.t.Helper()
	address := strings.TrimSpace(d.weir("ui", "--no-browser").exits(0).stdout)
	equal(d.w.t, "address", address, d.URL+"/")
	return d.w.browse(address)
}

// browse fails the test if the page logs an error, breaks its own policy, or asks another origin.
func (w *world) browse(address string) *tab {
	t := w.t
	t.Helper()
	allocator, quit := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), chromiumOptions(t)...)
	ctx, closeTab := chromedp.NewContext(allocator)
	var listeners sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		quit()
		listeners.Wait()
	})
	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	listeners.Go(func() {
		for message, err := range messages {
			// The API's refusals, and a daemon that is away, are for the page to show.
			fromAPI := message.Source == "network" && strings.HasPrefix(message.URL, address+"api/")
			if err == nil && !fromAPI && (message.IsException() || message.Type == chromedp.ConsoleError) {
				t.Errorf("%s: %s", message.URL, message)
			}
		}
	})
	listeners.Go(func() {
		for sent, err := range requests {
			if err == nil && !strings.HasPrefix(sent.Request.URL, address) {
				t.Errorf("the page asked for %s", sent.Request.URL)
			}
		}
	})
	b := &tab{t, w, ctx}
	b.do(chromedp.Navigate(address))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	check(b.t, chromedp.Do(ctx, steps...))
}

// eval gives the value of a JavaScript expression as text.
func (b *tab) eval(expression string) string {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+expression+")"))
	check(b.t, err)
	return value
}

func (b *tab) await(what string, holds func() bool) {
	b.t.Helper()
	held := false
	defer func() {
		if !held {
			b.t.Logf("the page shows:\n%s", b.text("body"))
		}
	}()
	eventually(b.t, what, holds)
	held = true
}

func (b *tab) visible(selector string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility())", b.w.expand(selector))
}

// text is what a person sees of the elements, with each run of white space as one space.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return strings.Join(strings.Fields(b.eval(b.visible(selector)+".map((e) => e.innerText).join(' ')")), " ")
}

// shows waits until the elements have all of the texts at once.
func (b *tab) shows(selector string, parts ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("%s shows %q", selector, parts), func() bool {
		return hasAll(b.text(selector), b.w.expandAll(parts))
	})
}

// reads waits until the elements have just this text.
func (b *tab) reads(selector, want string) {
	b.t.Helper()
	b.await(fmt.Sprintf("%s reads %q", selector, want), func() bool { return b.text(selector) == b.w.expand(want) })
}

// click finds and clicks in one step, so that an update cannot move the element in between. A box of a graph has no
// click method, so the event is made here.
func (b *tab) click(selector string) {
	b.t.Helper()
	const click = "(e) => (e.focus(), e.dispatchEvent(new MouseEvent('click', {bubbles: true, cancelable: true})))"
	b.await(selector+" can be clicked", func() bool {
		return b.eval(b.visible(selector)+".slice(0, 1).map("+click+").length") == "1"
	})
}

func (b *tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(b.w.expand(keys)))
}

// paste replaces the text of the field that has the focus.
func (b *tab) paste(text string) {
	b.t.Helper()
	b.eval(fmt.Sprintf("document.activeElement.value = %q", text))
}

// block has the requests for these paths, and no others, fail as if the network had.
func (b *tab) block(paths ...string) {
	b.t.Helper()
	var patterns []*network.BlockPattern
	for _, path := range paths {
		patterns = append(patterns, &network.BlockPattern{URLPattern: "*://*:*" + path, Block: true})
	}
	_, err := chromedp.Call(b.ctx, network.SetBlockedURLs, network.SetBlockedURLsParams{
		URLPatterns: append(patterns, &network.BlockPattern{URLPattern: "*://*:*/*"}),
	})
	check(b.t, err)
}

// tabTo presses Tab until an element has the focus.
func (b *tab) tabTo(selector string) {
	b.t.Helper()
	b.await("Tab reaches "+selector, func() bool {
		reached := b.eval(b.visible(selector)+".includes(document.activeElement)") == "true"
		if !reached {
			b.press("\t")
		}
		return reached
	})
}

// signIn uses the button that is within an element.
func (b *tab) signIn(within, token string) {
	b.t.Helper()
	b.click(within + " .sign-in")
	b.shows("dialog", "A Kubernetes token")
	b.paste(token)
	b.press(kb.Enter)
}

// setHidden tells the page that its tab is in the background, which a headless one never is.
func (b *tab) setHidden(hidden bool) {
	b.t.Helper()
	b.eval(fmt.Sprintf("Object.defineProperty(document, 'hidden', {value: %t, configurable: true})", hidden))
	b.eval("document.dispatchEvent(new Event('visibilitychange'))")
}

// fitsAPhone fails if the view would scroll sideways on the narrowest of them, or would hide one of some elements.
func (b *tab) fitsAPhone(selectors ...string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(320, 640))
	equal(b.t, "overflow of "+b.eval("location.hash"),
		b.eval("document.documentElement.scrollWidth - document.documentElement.clientWidth"), "0")
	for _, selector := range selectors {
		equal(b.t, selector+" is shown on a phone", b.eval(b.visible(selector)+".length > 0"), "true")
	}
	b.do(chromedp.EmulateViewport(1200, 900))
}
