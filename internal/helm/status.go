package helm

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/weir-gitops/weir/internal/helm/sdk"
)

// releaseStatus has only what helm-operator's CRD allows.
type releaseStatus struct {
	ObservedGeneration    int64       `json:"observedGeneration"`
	Phase                 phase       `json:"phase,omitempty"`
	ReleaseName           string      `json:"releaseName"`
	ReleaseStatus         string      `json:"releaseStatus"`
	Revision              string      `json:"revision"`
	LastAttemptedRevision string      `json:"lastAttemptedRevision"`
	RollbackCount         int64       `json:"rollbackCount"`
	Conditions            []condition `json:"conditions"`
}

type condition struct {
	Type           conditionType `json:"type"`
	Status         truth         `json:"status"`
	Reason         string        `json:"reason,omitempty"`
	Message        string        `json:"message,omitempty"`
	LastUpdate     string        `json:"lastUpdateTime,omitempty"`
	LastTransition string        `json:"lastTransitionTime,omitempty"`
}

type (
	phase         string
	conditionType string
	truth         string
)

const (
	yes     truth = "True"
	no      truth = "False"
	unknown truth = "Unknown"

	isFetched    conditionType = "ChartFetched"
	isDeployed   conditionType = "Deployed"
	isTested     conditionType = "Tested"
	isReleased   conditionType = "Released"
	isRolledBack conditionType = "RolledBack"

	fetched        phase = "ChartFetched"
	fetchFailed    phase = "ChartFetchFailed"
	installing     phase = "Installing"
	upgrading      phase = "Upgrading"
	deployed       phase = "Deployed"
	deployFailed   phase = "DeployFailed"
	runningTests   phase = "Testing"
	tested         phase = "Tested"
	testFailed     phase = "TestFailed"
	succeeded      phase = "Succeeded"
	failed         phase = "Failed"
	rollingBack    phase = "RollingBack"
	rolledBack     phase = "RolledBack"
	rollbackFailed phase = "RollbackFailed"
)

// phases has the condition that each sets, in helm-operator's words.
var phases = map[phase]struct {
	sets conditionType
	to   truth
	text string
}{
	fetched:        {isFetched, yes, "Chart fetch was successful for"},
	fetchFailed:    {isFetched, no, "Chart fetch failed for"},
	installing:     {isDeployed, unknown, "Running installation for"},
	upgrading:      {isDeployed, unknown, "Running upgrade for"},
	deployed:       {isDeployed, yes, "Installation or upgrade succeeded for"},
	deployFailed:   {isDeployed, no, "Installation or upgrade failed for"},
	runningTests:   {isTested, unknown, "Testing"},
	tested:         {isTested, yes, "Tested"},
	testFailed:     {isTested, no, "Test failed for"},
	succeeded:      {isReleased, yes, "Release was successful for"},
	failed:         {isReleased, no, "Release failed for"},
	rollingBack:    {isRolledBack, unknown, "Rolling back"},
	rolledBack:     {isRolledBack, yes, "Rolled back"},
	rollbackFailed: {isRolledBack, no, "Rollback failed for"},
}

func (p phase) running() bool { return phases[p].to == unknown }

func (p phase) condition(name sdk.Name, cause string) condition {
	meaning := phases[p]
	message := fmt.Sprintf("%s Helm release '%s' in '%s'.", meaning.text, name.Name, name.Namespace)
	if cause != "" {
		message += " " + cause
	}
	return condition{Type: meaning.sets, Status: meaning.to, Reason: string(p), Message: message}
}

func (s releaseStatus) get(kind conditionType) condition {
	if i := slices.IndexFunc(s.Conditions, func(c condition) bool { return c.Type == kind }); i >= 0 {
		return s.Conditions[i]
	}
	return condition{}
}

// set replaces a condition. It leaves the times to stamp, and never changes a list that a copy of the status shares.
func (s *releaseStatus) set(c condition) {
	s.drop(c.Type)
	s.Conditions = append(s.Conditions, c)
}

func (s *releaseStatus) drop(kind conditionType) {
	s.Conditions = slices.DeleteFunc(slices.Clone(s.Conditions), func(c condition) bool { return c.Type == kind })
}

func (s *releaseStatus) enter(p phase, name sdk.Name, cause string) {
	s.Phase = p
	s.set(p.condition(name, cause))
	if p == succeeded {
		s.drop(isRolledBack)
		s.RollbackCount = 0
	}
}

// fail enters a phase that keeps the release from being released.
func (s *releaseStatus) fail(p phase, name sdk.Name, cause string) {
	s.enter(p, name, cause)
	c := p.condition(name, cause)
	c.Type = isReleased
	s.set(c)
}

// stamp gives the conditions their times, and reports whether the status differs from the stored one.
func (s *releaseStatus) stamp(stored releaseStatus) bool {
	now := time.Now().UTC().Format(time.RFC3339)
	s.Conditions = slices.SortedFunc(slices.Values(s.Conditions), byType)
	for i, c := range s.Conditions {
		old := stored.get(c.Type)
		c.LastUpdate, c.LastTransition = old.LastUpdate, old.LastTransition
		if c != old {
			c.LastUpdate = now
		}
		if c.Status != old.Status {
			c.LastTransition = now
		}
		s.Conditions[i] = c
	}
	stored.Conditions = slices.SortedFunc(slices.Values(stored.Conditions), byType)
	return !reflect.DeepEqual(*s, stored)
}

func byType(a, b condition) int { return cmp.Compare(a.Type, b.Type) }
