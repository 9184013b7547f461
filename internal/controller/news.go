package controller

import (
	"time"

	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/status"
)

// News is something that has happened. One field is set.
type News struct {
	Fetch *FetchNews
	Pass  *PassNews
	// Release is a commit of weir's, after each of its stages.
	Release *status.ImageUpdate
	Helm    *helm.News
	// Tag is the move of the tag that the next stage follows.
	Tag *status.Record
}

// FetchNews comes after each fetch and render. The head is the last that was fetched.
type FetchNews struct {
	Head status.Revision
	Err  error
	// Rendering is nil if none could be made.
	Rendering *app.Rendering
}

// PassNews has a result, or the problem that kept the pass from having one.
type PassNews struct {
	*engine.Result
	Problem *object.Problem
	// Rendering is what the pass was over. It is nil if the app's state could not be read.
	Rendering *app.Rendering
	Took      time.Duration
}

func (a *App) publish(news News) {
	if a.options.Listen != nil {
		a.options.Listen(news)
	}
}
