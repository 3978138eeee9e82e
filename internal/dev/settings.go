package dev

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lullwake/lullwake/internal/service"
	"github.com/lullwake/lullwake/internal/service/provider"
)

// A folder's settings have the names of the flags that gave them, but for these two.
const (
	kubeconfigSetting = "kubeconfig"
	clusterSetting    = "cluster"
)

const (
	configFlag   = "config"
	providerFlag = "provider"
	everything   = "all"
)

// settings are those of one run.
type settings struct {
	values map[string]string
	// recalled are the names of those that the folder supplied.
	recalled []string
	// configUnknown holds until the user names a profile file, or says that there is none.
	configUnknown bool
}

// recall completes o with what the folder remembers, and returns what it is to remember next.
func (f *folder) recall(o *Options) (settings, error) {
	s := settings{values: map[string]string{}, configUnknown: f.ConfigUnknown || f.Format == forgetfulFormat}
	maps.Copy(s.values, f.Settings)
	if err := s.forget(o.Forget, o.Remembered); err != nil {
		return s, err
	}
	if f.Provider != "" && f.Provider != o.Provider && o.Remembered.Changed(providerFlag) {
		return s, fmt.Errorf("the sessions in %s live on the %s provider: leave out --provider, or choose another --dir", f.dir, f.Provider)
	}
	f.Provider = cmp.Or(f.Provider, o.Provider)
	o.Provider = f.Provider
	if o.ConfigFile != "" {
		var err error
		if o.ConfigFile, err = filepath.Abs(o.ConfigFile); err != nil {
			return s, err
		}
	}
	for _, flag := range flagsOf(o.Remembered) {
		if value, kept := s.values[flag.Name]; flag.Changed {
			s.values[flag.Name] = flag.Value.String()
		} else if kept {
			s.recalled = append(s.recalled, flag.Name)
			if err := flag.Value.Set(value); err != nil {
				return s, s.blame(flag.Name, err)
			}
		}
	}
	if _, known := s.values[configFlag]; known {
		s.configUnknown = false
	}
	if o.Provider == provider.Kubernetes {
		return s, s.recallKubeconfig()
	}
	return s, nil
}

// flagsOf leaves out the provider, which belongs to the folder for good.
func flagsOf(set *pflag.FlagSet) (flags []*pflag.Flag) {
	set.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != providerFlag {
			flags = append(flags, flag)
		}
	})
	return flags
}

func (s *settings) forget(names []string, set *pflag.FlagSet) error {
	known := []string{everything, kubeconfigSetting, clusterSetting}
	for _, flag := range flagsOf(set) {
		known = append(known, flag.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("--forget takes %s, not %q", strings.Join(known, ", "), name)
		}
		if delete(s.values, name); name == everything {
			clear(s.values)
		}
		s.configUnknown = s.configUnknown && name != configFlag && name != everything
	}
	return nil
}

// recallKubeconfig treats $KUBECONFIG as a flag.
func (s *settings) recallKubeconfig() error {
	const variable = clientcmd.RecommendedConfigPathEnvVar
	if files := filepath.SplitList(os.Getenv(variable)); len(files) > 0 {
		for i, file := range files {
			var err error
			if files[i], err = filepath.Abs(file); err != nil {
				return err
			}
		}
		s.values[kubeconfigSetting] = strings.Join(slices.Compact(files), string(filepath.ListSeparator))
	} else if kept := s.values[kubeconfigSetting]; kept != "" {
		s.recalled = append(s.recalled, kubeconfigSetting)
		if err := os.Setenv(variable, kept); err != nil {
			return err
		}
	}
	found, err := clientcmd.NewDefaultClientConfigLoadingRules().Load()
	if err == nil && len(found.Contexts) == 0 {
		err = errors.New("it is gone or empty")
	}
	if err != nil && slices.Contains(s.recalled, kubeconfigSetting) {
		return s.blame(kubeconfigSetting, fmt.Errorf("read the kubeconfig: %w", err))
	}
	return nil // The provider reports a kubeconfig that was given this time.
}

// blame adds to the error of a setting that the user did not type this time.
func (s *settings) blame(name string, err error) error {
	if !slices.Contains(s.recalled, name) {
		return err
	}
	return fmt.Errorf("%w\nThe folder remembers %s from an earlier start. Give another, or add --forget %s.", err, s.spell(name), name)
}

// spell returns a setting as it would be typed.
func (s *settings) spell(name string) string {
	if name == kubeconfigSetting {
		return clientcmd.RecommendedConfigPathEnvVar + "=" + service.ShellWord(s.values[name])
	}
	return "--" + name + "=" + service.ShellWord(s.values[name])
}
