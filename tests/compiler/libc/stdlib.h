#pragma once
int atoi(const char *text);
void exit(int status);
