/* lockgate rules diff */
#pragma once

int rules_diff(int argc, char **argv);
