// Package packages tests what is shipped: the images, the archives, go install, the compose file
// and the workflow. The tests need the build tag "interop", and install the tools that they use.
package packages
