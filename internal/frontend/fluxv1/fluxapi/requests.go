package fluxapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/weir-gitops/weir/internal/images/update"
)

func requestOf(spec Spec) (request update.Request, err error) {
	request = update.Request{Message: spec.Cause.Message, User: spec.Cause.User, Partial: true}
	switch spec.Type {
	case "image":
		err = readSpec(spec, &request, imageRequest)
	case "containers":
		err = readSpec(spec, &request, containersRequest)
	case "policy":
		err = readSpec(spec, &request, policyRequest)
	default:
		err = malformed(fmt.Errorf("%q is not a type of job", spec.Type))
	}
	if err != nil {
		return request, err
	}
	return request, request.Check()
}

func readSpec[T any](spec Spec, request *update.Request, fill func(T, *update.Request) error) error {
	var parsed T
	if err := json.Unmarshal(spec.Spec, &parsed); err != nil {
		return malformed(err)
	}
	return fill(parsed, request)
}

func isPlan(kind string) (bool, error) {
	if kind != "plan" && kind != "execute" {
		return false, malformed(fmt.Errorf("the kind must be plan or execute, not %q", kind))
	}
	return kind == "plan", nil
}

func imageRequest(spec imageSpec, request *update.Request) (err error) {
	request.All = slices.Contains(spec.ServiceSpecs, "<all>")
	if !request.All {
		for _, id := range spec.ServiceSpecs {
			request.Workloads = append(request.Workloads, fullID(id))
		}
	}
	request.Newest = spec.ImageSpec == "<all latest>"
	if !request.Newest {
		request.Image = newRef(spec.ImageSpec)
	}
	request.Exclude, request.Force = spec.Excludes, spec.Force
	request.DryRun, err = isPlan(spec.Kind)
	return err
}

func containersRequest(spec containersSpec, request *update.Request) (err error) {
	request.Each = map[string]update.WorkloadRequest{}
	request.Force, request.SkipMismatches = spec.Force, spec.SkipMismatches
	for id, updates := range spec.ContainerSpecs {
		moves := map[string]update.Move{}
		for _, u := range updates {
			moves[u.Container] = update.Move{From: newRef(u.Current), To: newRef(u.Target)}
		}
		request.Each[fullID(id)] = update.WorkloadRequest{Images: moves}
	}
	request.DryRun, err = isPlan(spec.Kind)
	return err
}

func policyRequest(spec policySpec, request *update.Request) error {
	request.Each = map[string]update.WorkloadRequest{}
	for id, change := range spec {
		policy := map[string]string{}
		maps.Copy(policy, change.Add)
		for name := range change.Remove {
			policy[name] = ""
		}
		if all, given := policy["tag_all"]; given {
			policy["tag.*"] = all
			delete(policy, "tag_all")
		}
		request.Each[fullID(id)] = update.WorkloadRequest{Policy: policy}
	}
	return nil
}
