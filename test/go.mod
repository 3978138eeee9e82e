module github.com/lullwake/lullwake/test

go 1.26.0
